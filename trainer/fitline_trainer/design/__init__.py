"""Defines the dataset, its batches of terms, and where passes over them run."""
