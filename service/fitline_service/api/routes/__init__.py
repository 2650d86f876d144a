"""The API, one blueprint for each group of routes."""
