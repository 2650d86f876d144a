"""The worker that runs uploaded jobs."""
