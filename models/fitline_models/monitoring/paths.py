"""Where the store keeps what is known of a model after it went live."""

from dataclasses import dataclass

from fitline_models.registry.store import Store
from fitline_models.registry.store.reader import model_folder


@dataclass(frozen=True)
class ModelPaths:
    """One model's folder for monitoring. A model that is deleted and trained again gets another."""

    store: Store
    name: str
    identity: str

    def key(self, *parts: str) -> str:
        return "/".join([model_folder(self.name), "monitoring", self.identity, *parts])

    def exists(self) -> bool:
        """Ask before a write, which would otherwise bring back a deleted model's folder or an unmounted store."""
        return self.store.has(self.name, self.identity)
