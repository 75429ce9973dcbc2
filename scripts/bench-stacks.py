#!/usr/bin/env python3
"""What sampling stacks costs the target and the host, beside perf and py-spy. See docs/overhead.md.

Needs root, two CPUs, and `scripts/setup --test`.
"""

import argparse
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from statistics import median

from bench.peers import ROOT, Peer, Timer, build, paired_rounds, parse_arguments, print_table
from bench.servers import PROGRAMS, Server, free_port, running_nginx, serving
from bench.usage import usage_of

PROBE = str(ROOT / "build/loopprof-probe")
SETTLE_S = 20
WATCH_S = 20
PYTHON_SERVER = "Python's http.server"
NODE_SERVER = """
const rows = Array.from({ length: 100 }, (_, id) => ({ id, name: `row ${id}` }));
require("http").createServer((_, reply) => reply.end(JSON.stringify(rows)))
  .listen(process.argv[1], "127.0.0.1");
"""


def samplers(pid: int, output: Path, is_python: bool) -> list[Peer]:
    """All at loopprof's rate."""
    perf = ["perf", "record", "-q", "-N", "-e", "cpu-clock", "-F", "199", "--call-graph", "dwarf"]
    py_spy = [str(PROGRAMS / "py-spy"), *["record", "--rate", "199", "--native", "--format", "raw"]]
    target = ["-p", str(pid)]
    probe = ["sh", "-c", 'exec "$@" > "$0"', str(output), PROBE, *target]
    return [
        Peer("loopprof", probe, "attached", 0.5),
        Peer("loopprof --no-stacks", [*probe, "--no-stacks"], "attached"),
        Peer("perf", [*perf, *target, "-o", str(output)], None, 1),
        *[Peer("py-spy", [*py_spy, *target, "-o", str(output)], None, 1)] * is_python,
    ]


def time_lost(command: list[object], folder: Path, arguments: argparse.Namespace) -> dict[str, str]:
    *others, timer_cpu = sorted(every_cpu := os.sched_getaffinity(0))
    timer = Timer(timer_cpu, *command)
    os.sched_setaffinity(0, others)
    peers = samplers(timer.process.pid, folder / "output", command[0] == PROGRAMS / "python")
    pairs = paired_rounds(peers, arguments, lambda: {"lost": timer.ns_each("g")})
    timer.process.communicate()
    os.sched_setaffinity(0, every_cpu)
    return {"py-spy": "-"} | {
        name: f"{median(it.traced_ns - it.untraced_ns for it in figures['lost']) / 1e6:.2%}"
        for name, figures in pairs.items()
    }


@contextmanager
def ended(*command: object) -> Iterator[int]:
    quiet = subprocess.DEVNULL
    with subprocess.Popen(list(map(str, command)), stdout=quiet, stderr=quiet) as process:
        try:
            yield process.pid
        finally:
            process.send_signal(signal.SIGTERM)


@contextmanager
def saturated(name: str, folder: Path) -> Iterator[int]:
    port, seconds = free_port(), 4 * (SETTLE_S + WATCH_S + 5)
    server: AbstractContextManager[Server]
    if name == "200 busy threads":
        flags = ["--listen", f"127.0.0.1:{port}", "--workers", "200", "--reuse-port"]
        server = serving(port, None, "loopprof", "server", *flags)
    elif name == "nginx":
        server = running_nginx(folder, site="return 200 x; keepalive_requests 1000000000;")
    elif name == "Redis":
        server = serving(
            port, None, "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""
        )
    elif name == "Node":
        server = serving(port, None, "/usr/bin/env", "node", "-e", NODE_SERVER, port)
    else:
        script = 'exec "$0" -m http.server -b 127.0.0.1 -p HTTP/1.1 -d "$1" "$2" 2>/dev/null'
        server = serving(port, None, "/bin/sh", "-c", script, PROGRAMS / "python", folder, port)
    with server as (pid, port):
        clients = 1000 if "threads" in name else 32
        load = f"wrk -t1 -c{clients} -d{seconds}s http://127.0.0.1:{port}/"
        if name == "Redis":
            load = (
                f"timeout {seconds} redis-benchmark -q -l -p {port} -P 8 -n 50000 -t set,get,lpush"
            )
        with ended(*load.split()):
            yield pid


def own_cost(peer: Peer, output: Path) -> dict[str, str]:
    with ended(*peer.command) as pid:
        time.sleep(SETTLE_S)
        before, before_bytes = usage_of(pid), output.stat().st_size if output.exists() else 0
        time.sleep(WATCH_S)
        after, after_bytes = usage_of(pid), output.stat().st_size if output.exists() else 0
    output.unlink(missing_ok=True)
    return {
        "CPU, of a core": f"{after.core_share_since(before):.1%}",
        "Memory, MB": f"{(after.own_bytes + after.kernel_bytes) / 1e6:.0f}",
        "File, MB an hour": f"{(after_bytes - before_bytes) / 1e6 * 3600 / WATCH_S:,.0f}",
    }


def main(folder: Path) -> None:
    arguments = parse_arguments(__doc__)
    build(folder)
    targets: dict[str, list[object]] = {
        "C, 4 KB of stack": [folder / "gap_timer", 4],
        "C, 64 KB of stack": [folder / "gap_timer", 64],
        "Python, 30 frames": [PROGRAMS / "python", ROOT / "scripts/bench/gap_timer.py"],
    }
    lost = {name: time_lost(command, folder, arguments) for name, command in targets.items()}
    print_table("Time taken from the target", lost)
    rows, output = {}, folder / "output"
    for name in "nginx", "Redis", "Node", PYTHON_SERVER, "200 busy threads":
        with saturated(name, folder) as pid:
            for peer in samplers(pid, output, name == PYTHON_SERVER):
                if not arguments.only or peer.name in arguments.only:
                    rows[f"{name}: {peer.name}"] = own_cost(peer, output)
    print_table("Own cost", rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
