"""Reads the formats that are text: delimited files and JSON."""
