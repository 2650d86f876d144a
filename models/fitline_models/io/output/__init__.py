"""Writes tables, with one writer for each kind of file."""
