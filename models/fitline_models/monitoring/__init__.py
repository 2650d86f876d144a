"""Follows a model in use: what each version predicted, the true values that came later, and how far apart they were.

`writer` appends `entries` to `segments` in the store, and `actuals` adds true values. `join` matches
the two, leaving out `training_rows`. That gives a `summary`, which judges decay, and `report` words it.
"""
