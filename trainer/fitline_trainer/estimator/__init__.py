"""Offers the regressor for arrays, by scikit-learn's conventions."""
