"""What each version predicted, the true values that came later, and how far apart they were.

`writer` appends `entries` to the `segments` in the store, and `actuals` adds true values beside them.
`joining` matches the two by id into `sums`, `decay` judges those, and `accuracy` words the report.
"""
