"""The Python interface is `train`, `retrain`, `load` and what they return."""
