"""What a stored version is made of."""
