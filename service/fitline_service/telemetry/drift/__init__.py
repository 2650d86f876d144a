"""Tells whether traffic has moved away from training.

Rows are thinned by `sampling` and put in `bins`. Their `counts` are shared through the store, and judged in `verdicts`.
"""
