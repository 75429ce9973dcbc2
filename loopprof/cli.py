"""The command line: registers the commands and turns failures into a message and a status."""

import sys
from importlib import import_module
from typing import Annotated

import typer

from loopprof.collectors.errors import LoopprofError, UsageError
from loopprof.collectors.words import printable
from loopprof.commands.completion import add_completions, words_being_completed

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


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        print(f"loopprof {version('loopprof')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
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
