"""`python -m benchmarks.tasks MODULE.FUNCTION JSON_ARGUMENTS` prints the result as JSON."""

import json
import sys
from importlib import import_module

module, function = sys.argv[1].split(".")
task = getattr(import_module(f"benchmarks.tasks.{module}"), function)
print(json.dumps(task(**json.loads(sys.argv[2]))))
