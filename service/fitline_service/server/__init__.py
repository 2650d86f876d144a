"""The service as processes: gunicorn, the worker class that it runs, and the trainer beside them."""
