"""A table becomes a dataset, in three passes over cells that are parsed once.

The survey finds how each column is spelt. The census finds what the columns hold, which decides the features
and the rows. Then the parts are built.
"""

from fitline_trainer.intake.preparing import prepare

__all__ = ["prepare"]
