"""Records what the server answers: metrics, logs, drift and the journal."""
