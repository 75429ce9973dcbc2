"""The command line: registers the commands and turns failures into a message and a status."""

import sys

import typer

from loopprof.collectors.errors import LoopprofError, UsageError
from loopprof.commands import demo, diff, doctor, experiment, record, report
from loopprof.commands.calibrate import calibrate
from loopprof.commands.load import load
from loopprof.commands.server import server
from loopprof.reports.words import printable

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
# Whatever follows the command's first word is the command's, even without `--`.
app.command(context_settings={"allow_interspersed_args": False})(record.record)
app.command()(report.report)
app.command()(diff.diff)
app.command()(demo.demo)
app.command()(doctor.doctor)
app.command()(calibrate)
app.command()(server)
app.command()(load)
app.command()(experiment.experiment)


@app.callback()
def _root() -> None:
    """Where an event-driven server's CPU goes, system call by system call."""


def main() -> None:
    try:
        app(prog_name="loopprof")
    except LoopprofError as error:
        message = " ".join([str(error), *getattr(error, "__notes__", [])])
        print(f"loopprof: {printable(message)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
