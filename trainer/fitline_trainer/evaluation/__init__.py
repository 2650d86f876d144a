"""Scores a fit on unseen rows, and calibrates its prediction intervals."""
