"""Has traffic moved away from training?

Rows are thinned by `sampling` and put in `bins`. Their `counts` are shared by `replicas` through the store,
carried over a retrain by `rebinning`, and judged in `verdicts`.
"""
