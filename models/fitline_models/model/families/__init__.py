"""Defines the losses, each in a file of its own, and the links from the linear predictor to the target."""
