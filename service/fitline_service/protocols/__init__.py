"""Other servers' protocols, as adapters over the one prediction path."""

from flask import Flask


def install(app: Flask) -> None:
    """Adds the routes of the Open Inference Protocol and of MLflow's scoring protocol."""
