"""Holds one file for each kind of factor. `terms.term.AnyFactor` lists them."""
