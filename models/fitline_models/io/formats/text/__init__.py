"""Formats that are text: delimited files and JSON."""
