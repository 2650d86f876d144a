"""Holds the kinds of factor. `terms.term.AnyFactor` lists them."""
