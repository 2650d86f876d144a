"""System programs that some tests need."""

import os
import shutil

import pytest


def require(name: str) -> str:
    """Return the program's path, or skip the test. In CI a missing program is a failure."""
    path = shutil.which(name)
    if path is not None:
        return path
    reason = f"{name} is not on PATH"
    if os.environ.get("CI") == "true":
        pytest.fail(f"{reason}: .ci/run must install it")
    pytest.skip(reason)
