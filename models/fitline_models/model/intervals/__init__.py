"""Defines prediction intervals, in the form in which a version stores them."""
