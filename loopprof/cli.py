"""The command line: registers the commands and turns failures into a message and a status."""

import sys

import typer

from loopprof.collectors.errors import LoopprofError, UsageError
from loopprof.commands.load import load
from loopprof.commands.server import server

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(server)
app.command()(load)


@app.callback()
def _root() -> None:
    """Where an event-driven server's CPU goes, system call by system call."""


def main() -> None:
    try:
        app(prog_name="loopprof")
    except LoopprofError as error:
        print(f"loopprof: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
