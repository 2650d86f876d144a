"""Reads tables and writes results."""
