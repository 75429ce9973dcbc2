"""The command line: registers the commands and turns failures into a message and a status."""

import sys
from importlib import import_module

import typer

from loopprof.collectors.errors import LoopprofError, UsageError
from loopprof.commands.completion import add_completions, words_being_completed
from loopprof.reports.words import printable

# Each is a function of that name in a module of that name.
_COMMANDS = (
    "record",
    "report",
    "top",
    "diff",
    "metrics",
    "demo",
    "doctor",
    "calibrate",
    "experiment",
    "server",
    "load",
)


def _root() -> None:
    """Where an event-driven server's CPU goes, system call by system call."""


def application(first_words: list[str]) -> typer.Typer:
    """Imports only the command that was asked for, so that `record` attaches promptly."""
    app = typer.Typer(callback=_root, no_args_is_help=True, pretty_exceptions_enable=False)
    for name in [name for name in _COMMANDS if name in first_words] or _COMMANDS:
        command = getattr(import_module(f"loopprof.commands.{name}"), name)
        add_completions(command)
        # What follows the first word of record's COMMAND is that command's, even without `--`.
        app.command(context_settings={"allow_interspersed_args": name != "record"})(command)
    return app


def main() -> None:
    try:
        application((sys.argv[1:] or words_being_completed())[:1])(prog_name="loopprof")
    except LoopprofError as error:
        message = " ".join([str(error), *getattr(error, "__notes__", [])])
        print(f"loopprof: {printable(message)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
