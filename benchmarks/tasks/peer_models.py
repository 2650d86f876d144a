"""The scikit-learn model that a peer serves, pickled by the peer's own release."""

import joblib
import numpy as np
from sklearn.linear_model import LinearRegression


def write(path: str, source: str) -> None:
    table = np.loadtxt(source, delimiter=",", skiprows=1)
    joblib.dump(LinearRegression().fit(table[:, :-1], table[:, -1]), path)
