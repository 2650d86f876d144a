"""Fitline: from a table of data to a prediction API."""
