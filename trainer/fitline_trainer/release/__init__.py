"""Decides whether a new version goes live."""
