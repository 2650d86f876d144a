"""Runs uploaded jobs in a worker."""
