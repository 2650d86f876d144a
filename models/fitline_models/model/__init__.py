"""Defines a fitted model and everything that a stored version holds about it."""
