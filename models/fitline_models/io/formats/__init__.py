"""Holds one reader for each file format. Each turns bytes into a `Table`."""
