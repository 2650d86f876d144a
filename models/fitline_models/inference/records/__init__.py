"""Reads rows that come as JSON or as Python objects: a list of objects, or of lists beside their columns."""
