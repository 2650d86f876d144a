"""Learns a model from a table."""
