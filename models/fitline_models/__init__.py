"""Holds what the trainer and the service both need: tables, the fitted model, the recipe and the store."""
