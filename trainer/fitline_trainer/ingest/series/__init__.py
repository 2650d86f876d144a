"""Reads a table as a series where it is one: finds its date and keys, adds up its events, and fills its gaps."""
