"""Defines the types that every other layer uses: rows, errors, metrics and text."""
