"""Chooses everything that is left to `auto`: penalties, the degree and terms."""
