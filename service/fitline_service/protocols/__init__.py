"""Other servers' protocols, as adapters over the one prediction path."""

from flask import Flask

from fitline_service.protocols import mlflow, open_inference


def install(app: Flask) -> None:
    """Adds the routes of the Open Inference Protocol and of MLflow's scoring protocol."""
    app.register_blueprint(open_inference.blueprint)
    app.register_blueprint(mlflow.blueprint)
