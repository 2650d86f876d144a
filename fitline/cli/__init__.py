"""Defines the `fitline` command, which finds a subcommand, runs it, and turns its ending into an exit code."""

import gc
import io
import os
import re
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import click

from fitline_models.core.errors import ConflictError, FitlineError, InputError, NotFoundError
from fitline_models.core.text import without_secrets

DONE, FAILED, WRONG_INPUT, HELD = 0, 1, 2, 3

# Listed here so that help imports no subcommand.
SECTIONS = {
    "Train": {
        "demo": "Train on a bundled table and serve the model.",
        "train": "Fit a model to a table and store it as a new version.",
        "retrain": "Fit new data with the options of the live version.",
        "sweep": "Compare several values of one training option.",
    },
    "Use": {
        "predict": "Add a prediction to each row of a table.",
        "forecast": "Predict the next dates of a series.",
        "score": "Measure a model on rows whose target is known.",
        "report": "Describe a version in one HTML page.",
        "export": "Write a version as SQL, ONNX or joblib.",
    },
    "Manage": {
        "models": "List the models, or show one model or version.",
        "promote": "Make a version live.",
        "rollback": "Go back to the version that was live before.",
        "delete": "Remove a version that is not live, or a whole model.",
        "prune": "Remove a model's old versions.",
        "copy": "Add a version to another store.",
    },
    "Watch": {
        "candidate": "Try a version beside the live one.",
        "actuals": "Send the true values of rows that were predicted.",
        "accuracy": "Show how accurate the predictions turned out to be.",
    },
    "Serve": {
        "serve": "Answer predictions over HTTP.",
        "worker": "Run uploaded training jobs.",
        "token": "Print the admin token.",
    },
}
# Any other subcommand is in the module of its own name.
_MODULES = {
    "train": ("retrain", "sweep"),
    "predict": ("forecast", "score"),
    "export": ("report",),
    "manage": SECTIONS["Manage"],
    "watch": SECTIONS["Watch"],
    "serve": ("demo", *SECTIONS["Serve"]),
}


class HeldError(FitlineError):
    """A version was stored, but the gate kept it from going live."""


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for section in SECTIONS.values() for name in section]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            if ctx.resilient_parsing:
                return None
            raise click.NoSuchCommand(cmd_name, possibilities=self.list_commands(ctx), ctx=ctx)
        module = next((module for module, names in _MODULES.items() if cmd_name in names), cmd_name)
        command: click.Command = getattr(import_module(f"fitline.cli.commands.{module}"), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:8}", summary) for name, summary in section.items()])


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="fitline", message="fitline %(version)s")
def group() -> None:
    """From a table of data to a prediction API.

    \b
      fitline train homes.csv --target price
      fitline serve
    """


def run(arguments: Sequence[str] | None = None) -> int:
    """Runs one command line. Every exit code is decided here; only a bug earns a traceback."""
    try:
        return int(group.main(arguments, "fitline", standalone_mode=False) or DONE)
    except click.exceptions.NoArgsIsHelpError as error:
        return _say(error.format_message(), WRONG_INPUT)
    except click.UsageError as error:
        hint = f"\nSee `{error.ctx.command_path} --help`." if error.ctx else ""
        message = re.sub(r"[^\s(]+", lambda word: without_secrets(word[0]), error.format_message())
        return _say(f"Error: {message}{hint}", WRONG_INPUT)
    except HeldError as held:
        return _say(str(held), HELD)
    except (InputError, NotFoundError, ConflictError) as error:
        return _say(f"Error: {error}", WRONG_INPUT)
    except (FitlineError, click.ClickException) as error:
        return _say(f"Error: {error}", FAILED)
    except OSError as error:  # Not a closed pipe: click itself ends on that, quietly and with FAILED.
        where = f"{error.filename}: " if error.filename else ""
        return _say(f"Error: {where}{error.strerror or error}.", FAILED)
    except MemoryError:
        return _say("Error: Out of memory. Use fewer columns or terms, or a larger machine.", FAILED)
    except (click.Abort, KeyboardInterrupt):
        return _say("Interrupted.", FAILED)


def _say(message: str, code: int) -> int:
    from fitline_models.reporting.wording import printable  # It brings NumPy, which help should not wait for.

    click.echo("\n".join(map(printable, message.split("\n"))), err=True)
    return code


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A terminal may lack "²", or the letters of a column's name.
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that temporary files go, as on Ctrl-C.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Our own threads and workers fill the cores.
    gc.set_threshold(200_000)  # Imports make no garbage, and would otherwise set off a thousand collections.
    code = run()
    try:
        sys.stdout.flush()
    except OSError:  # Output that was refused once would be tried, and reported, again as Python exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = code or FAILED
    gc.freeze()  # Or Python would search every module for cycles as it exits.
    sys.exit(code)
