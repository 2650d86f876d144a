"""Finds and opens what the user names: files, folders, globs, S3 addresses, databases and data frames."""
