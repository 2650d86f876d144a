"""Locust scenarios, and the runner behind `make load-test`."""
