"""Turns a table into a dataset, in four passes over cells that are parsed once.

The scan parses each piece and gathers the evidence for each column's type. The statistics of the values then
decide which rows are used, and their counts which columns and levels. Last, the parts are built.
"""

from fitline_trainer.ingest.series.preparing import prepare

__all__ = ["prepare"]
