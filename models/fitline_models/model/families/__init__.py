"""Each loss in a file of its own, and the link from the linear predictor to the target."""
