"""Writes the sentences and table rows that the terminal and the console both show."""
