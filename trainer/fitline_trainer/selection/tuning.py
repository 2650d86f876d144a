from fitline_trainer.selection.choice import Choice

__all__ = ["Choice"]
