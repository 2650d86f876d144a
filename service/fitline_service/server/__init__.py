"""Serves the app over HTTP/1.1, with gunicorn and uvicorn."""
