"""Defines features, and the terms that are built from them."""
