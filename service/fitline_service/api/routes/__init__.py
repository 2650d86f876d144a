"""Holds one blueprint for each group of routes."""
