"""How training tells a front end where it is."""

from fitline_models.version import Step


class Progress:
    """Ignores everything. A front end overrides what it shows, and may raise to stop the training."""

    def advance(self, stage: str, done: float) -> None:
        """`done` is the share of the whole training, from 0 to 1. Called often, on the training's own thread."""

    def log(self, step: Step) -> None:
        """Called every `--log-every` epochs of the published fit."""
