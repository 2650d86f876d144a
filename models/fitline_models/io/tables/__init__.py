"""Defines the `Table` that every reader returns, and the parts that all formats share."""
