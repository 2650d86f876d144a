"""The worker runs uploaded jobs."""
