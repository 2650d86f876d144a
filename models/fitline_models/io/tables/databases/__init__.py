"""A query's rows as a table."""
