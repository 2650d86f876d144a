"""The stores that Fitline serves from."""

from concurrent.futures import ThreadPoolExecutor

from fitline_models.model.recipe import Recipe
from fitline_models.registry.store import Store
from fitline_trainer.pipeline import fit_sources


def fill(path: str, source: str, target: str, models: int = 1, versions: int = 1) -> None:
    """Publish one fit as every version of model-0, model-1 and so on, each going live in its turn."""
    fit = fit_sources([source], Recipe(target=target))
    store = Store(path)

    def publish(name: str) -> None:
        for _ in range(versions):
            store.publish(name, fit)

    with ThreadPoolExecutor(8) as threads:  # Publishing mostly waits for the disk.
        list(threads.map(publish, (f"model-{index}" for index in range(models))))
