"""Work that the harness hands to another process, in Fitline's environment or a peer's.

The harness itself never imports NumPy or Polars. If it did, it would share their pages with
Fitline's server and flatter that server's proportional memory.
"""
