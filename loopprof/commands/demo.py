"""loopprof demo"""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from loopprof.collectors.output.file import is_standard_output
from loopprof.collectors.recorder import Recorder
from loopprof.collectors.tracers.interface import TraceSpec
from loopprof.commands.recording import print_report, run_with_progress, say
from loopprof.lab.load import LoadOptions, running_load
from loopprof.lab.server import ServerOptions, running_server

_REQUESTS_PER_S = 3000
_REQUESTS_PER_CONNECTION = 10
_ILL_REQUESTS_PER_S = 200
_ILL_IDLE_CONNECTIONS = 2000
# The load is stopped with the recording. This bounds it even so, and leaves time for a password.
_SPARE_LOAD_S = 120


def demo(
    duration_s: Annotated[
        float,
        typer.Option("--duration", "-d", metavar="SECONDS", max=600, help="How long to record."),
    ] = 3.0,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", readable=False, help="Keep the profile."),
    ] = None,
    ill: Annotated[
        bool, typer.Option("--ill", help="Show a server with a fault, and its diagnosis.")
    ] = False,
) -> None:
    """Start the reference server, load it on loopback, attach to it and print the report.

    \b
    Examples:
      loopprof demo
      loopprof demo --ill -o ill.loopprof
    """
    mechanism = "poll" if ill else "epoll-et" if sys.platform == "linux" else "kqueue"
    load = LoadOptions(
        rate=_ILL_REQUESTS_PER_S if ill else _REQUESTS_PER_S,
        idle=_ILL_IDLE_CONNECTIONS if ill else None,
        requests_per_connection=_REQUESTS_PER_CONNECTION,
        duration_s=duration_s + _SPARE_LOAD_S,
    )
    with running_server(ServerOptions(mechanism=mechanism)) as server:
        recorder = Recorder(TraceSpec((server.pid,), duration_s=duration_s))
        say(f"the reference server ({mechanism}) is at {server.url}, under load")
        say(f"running: loopprof record -p {server.pid} -d {duration_s:g}")
        with running_load(server.url, load):
            profile, _ = run_with_progress(recorder, output or Path(os.devnull), duration_s)
    if not (output and is_standard_output(output)):
        print_report(profile)
