"""These modules lay out results for a terminal."""
