"""Other servers' protocols, as adapters over the one prediction path."""
