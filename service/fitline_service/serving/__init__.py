"""Loaded models, and which version answers."""
