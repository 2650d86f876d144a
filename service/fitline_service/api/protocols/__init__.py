"""Adapts other servers' protocols to the one prediction path."""
