"""Holds the store of versions, and the queue of training jobs that lives in it."""
