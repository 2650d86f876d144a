"""What `predict` and `score` do with rows that are not in order, and how they tell of it."""

from collections.abc import Iterable
from typing import get_args

import click

from fitline.commands.options import Decorated
from fitline.display.terminal import say
from fitline_models.inference.answers import OrAverage, OrSkip
from fitline_models.inference.notices import Notice

_OPTIONS = {
    "--unknown": (OrAverage, "What a category that training never saw is: an error (the default), or the average."),
    "--missing": (OrAverage, "The same for a blank in a feature that had none in training."),
    "--on-error": (OrSkip, "A refused row ends the command (the default), or is skipped."),
}


def row_options(command: Decorated) -> Decorated:
    for flag, (kind, words) in reversed(_OPTIONS.items()):
        command = click.option(flag, type=click.Choice(get_args(kind)), default="error", help=words)(command)
    return command


def report(notices: Iterable[Notice], skipped: int, rows: int, why: str) -> None:
    for notice in notices:
        say(f"Warning: {notice.in_file}")
    if skipped:
        say(f"Skipped {skipped:,} of {rows:,} rows. {why}")
