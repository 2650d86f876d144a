"""Computes standard errors, effect sizes and findings about a fitted model."""
