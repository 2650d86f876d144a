"""Splits rows into folds, and predicts each fold from a fit that did not see it."""
