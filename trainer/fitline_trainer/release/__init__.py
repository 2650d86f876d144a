"""Whether a new version goes live."""
