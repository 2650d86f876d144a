"""Rows, errors, metrics and text: the types that every other layer uses."""
