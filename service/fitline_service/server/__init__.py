"""Runs the service as processes: gunicorn, uvicorn in each of its workers, and the trainer beside them."""
