"""From rows to answers: screening, predictions, intervals and contributions."""
