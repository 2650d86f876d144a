"""The queue of training jobs lives in the store. The service submits them, and workers claim them."""

from fitline_models.registry.job import STATES, Job, Promotion
from fitline_models.registry.jobs.queue import MAX_QUEUED, MAX_UPLOAD_BYTES, Jobs, QueueFullError

__all__ = ["MAX_QUEUED", "MAX_UPLOAD_BYTES", "STATES", "Job", "Jobs", "Promotion", "QueueFullError"]
