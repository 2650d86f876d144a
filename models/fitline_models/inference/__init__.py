"""Turns rows into answers, by screening them and computing predictions, intervals and contributions."""
