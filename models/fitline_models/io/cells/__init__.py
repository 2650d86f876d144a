"""Interprets the text in cells as numbers, dates, labels and missing values."""
