"""The Python interface: `train`, `retrain`, `load` and what they return."""
