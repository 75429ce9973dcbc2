"""`loopprof server`: becomes the reference server."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from loopprof.lab.program import flags_of
from loopprof.lab.server import ServerOptions, available_mechanisms, server_executable


def server(
    list_mechanisms: Annotated[
        bool, Option("--list", help="Print the mechanisms that this system has.")
    ] = False,
    mechanism: Annotated[
        str | None,
        Option(metavar="NAME", help="How to get events.", show_default="epoll-lt, or kqueue"),
    ] = None,
    listen: Annotated[
        str, Option(metavar="ADDRESS:PORT", help="Port 0 takes a free port.")
    ] = "127.0.0.1:8080",
    accept_limit: Annotated[
        str, Option(metavar="N|inf", help="The most connections taken between two waits.")
    ] = "inf",
    root: Annotated[
        Path | None, Option(metavar="DIR", help="Serve these files, read once at start-up.")
    ] = None,
    backlog: Annotated[
        int | None, Option(metavar="N", help="The accept queue's length.", show_default="4096")
    ] = None,
    max_connections: Annotated[
        int | None, Option(metavar="N", help="The most that each worker holds open.")
    ] = None,
    workers: Annotated[int, Option(metavar="N", help="Threads, each with its own loop.")] = 1,
    reuse_port: Annotated[
        bool, Option("--reuse-port", help="Give each worker a listener of its own.")
    ] = False,
    threads: Annotated[
        int | None, Option(metavar="N", help="The size of knot-c's pool.", show_default="2000")
    ] = None,
    sendfile: Annotated[
        bool, Option("--sendfile", help="Reply with sendfile inside TCP_CORK.")
    ] = False,
    cpu: Annotated[
        int | None, Option(metavar="N", help="Pin the workers to CPU N, N+1 and so on.")
    ] = None,
    self_timing: Annotated[
        bool, Option("--self-timing", help="Time each system call from inside.")
    ] = False,
) -> None:
    """Run the reference HTTP server. It prints its own counts as JSON on SIGUSR1 and at exit.

    \b
    Examples:
      loopprof server --list
      loopprof server --mechanism poll --listen 127.0.0.1:8080
      loopprof server --workers 4 --reuse-port --accept-limit 10
    """
    if list_mechanisms:
        print(*available_mechanisms(), sep="\n")
        return
    options = ServerOptions(
        mechanism=mechanism,
        listen=listen,
        accept_limit=accept_limit,
        root=root,
        backlog=backlog,
        max_connections=max_connections,
        workers=workers,
        reuse_port=reuse_port,
        threads=threads,
        sendfile=sendfile,
        cpu=cpu,
        self_timing=self_timing,
    )
    # The pid that the shell shows is then the one to trace and to signal.
    executable = server_executable()
    os.execv(executable, [str(executable), *flags_of(options)])
