"""Uploaded tables waiting to be trained on. The service submits them and workers claim them, in the store."""

from fitline_models.registry.jobs.job import STATES, Job, Promotion
from fitline_models.registry.jobs.queue import MAX_QUEUED, MAX_UPLOAD_BYTES, Jobs, QueueFullError

__all__ = ["MAX_QUEUED", "MAX_UPLOAD_BYTES", "STATES", "Job", "Jobs", "Promotion", "QueueFullError"]
