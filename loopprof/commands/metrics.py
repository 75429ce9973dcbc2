"""loopprof metrics"""

from typing import Annotated

import typer

from loopprof.addresses import format_address, parse_listen
from loopprof.collectors.budget import parse_budget
from loopprof.collectors.errors import UsageError
from loopprof.commands.recording import say, stopping_on_signals
from loopprof.commands.selecting import (
    CgroupOption,
    ContainerOption,
    NameOption,
    PidsOption,
    PortOption,
    selection_from,
)


def metrics(
    pids: PidsOption = None,
    cgroup: CgroupOption = None,
    container: ContainerOption = None,
    port: PortOption = None,
    name: NameOption = None,
    listen: Annotated[
        str, typer.Option(metavar="ADDRESS:PORT", help="Where to serve. Port 0 takes a free port.")
    ] = "127.0.0.1:19100",
    tracer: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The tracer to use. `loopprof doctor` lists them."),
    ] = None,
    budget: Annotated[
        str | None,
        typer.Option(
            metavar="PERCENT", help="Cost at most this share of the target's CPU, by sampling."
        ),
    ] = None,
) -> None:
    """Trace a server for as long as it runs, and serve its figures to Prometheus.

    Unless the target is given by pid, this waits for it to start and follows it through restarts.

    Examples:
      loopprof metrics -p $(pgrep -o nginx)
      loopprof metrics --port 6379 --budget 1%
      loopprof metrics --cgroup nginx.service --listen 0.0.0.0:19100
    """
    from loopprof.collectors.following import Follower
    from loopprof.exporter.serving import serving
    from loopprof.exporter.state import State

    selection = selection_from(pids, cgroup, container, port, name)
    listen_host, listen_port = parse_listen(listen)
    if port == listen_port:
        raise UsageError(f"--port picks the server to trace, and --listen is also on {port}.")
    follower = Follower(selection, tracer, None if budget is None else parse_budget(budget), say)
    state = State()
    with stopping_on_signals(follower.stop), serving(state, listen_host, listen_port) as address:
        say(f"listening on {format_address(*address)}")
        follower.run(state)
