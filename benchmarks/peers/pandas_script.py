"""What `fitline train` replaces: read a CSV, fit it, print the equation."""

import json
import sys

import pandas as pd
from sklearn.linear_model import LinearRegression

frame = pd.read_csv(sys.argv[1])
target = frame.pop("y")
model = LinearRegression().fit(frame, target)
coefficients = dict(zip(frame.columns, model.coef_.tolist(), strict=True))
print(json.dumps({"intercept": model.intercept_, "coefficients": coefficients}))
