"""Defines the grammar of numbers, dates and labels as people write them."""
