"""Metrics, logs, drift and the journal."""
