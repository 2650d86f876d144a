"""Keeps models loaded, and decides which version answers."""
