#!/usr/bin/env python3
"""The throughput that each tracer costs a saturated nginx and Redis. See docs/overhead.md.

Needs two CPUs, and what scripts/bench-overhead.py needs.
"""

import argparse
import os
import socket
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median, quantiles

from bench.peers import ROOT, Timer, build, paired_rounds, parse_arguments, peers, print_table

# One process, so that every peer traces the one that works.
NGINX_CONFIG = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off; keepalive_requests 1000000000; keepalive_timeout 1h;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {{ listen 127.0.0.1:{port}; root .; }}
}}
"""
REQUESTS = {"nginx": "GET /page HTTP/1.1\r\nHost: bench\r\n\r\n", "Redis": "SET key value\r\n"}


@contextmanager
def serving(name: str, cpu: int, folder: Path) -> Iterator[tuple[int, int]]:
    """Yields the server's pid and port."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    (folder / "nginx.conf").write_text(NGINX_CONFIG.format(port=port))
    (folder / "page").write_text("x" * 1024)
    program, *flags = {
        "nginx": ["nginx", "-p", str(folder), "-c", "nginx.conf", "-e", "error.log"],
        "Redis": ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""],
    }[name]
    command = ["taskset", "-c", str(cpu), str(ROOT / ".venv/bin" / program), *flags]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as server:
        try:
            time.sleep(1)
            yield server.pid, port
        finally:
            server.kill()


def charged_ns(pid: int) -> int:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])


def column_for(name: str, folder: Path, arguments: argparse.Namespace) -> dict[str, str]:
    client_cpu, *_, server_cpu = sorted(os.sched_getaffinity(0))
    busy_shares = []
    with serving(name, server_cpu, folder) as (pid, port):
        client = Timer(client_cpu, folder / "request_timer", port, REQUESTS[name])

        def time_requests() -> dict[str, float]:
            start_ns, before_ns = time.monotonic_ns(), charged_ns(pid)
            request_ns = client.ns_each("r")
            busy_shares.append((charged_ns(pid) - before_ns) / (time.monotonic_ns() - start_ns))
            return {name: request_ns}

        pairs = paired_rounds(peers(folder, str(pid)), arguments, time_requests)
        client.process.communicate()
    untraced_ns = median(pair.untraced_ns for figures in pairs.values() for pair in figures[name])
    column = {
        "(requests a second, untraced)": f"{1e9 / untraced_ns:,.0f}",
        "(the server's share of its core)": f"{median(busy_shares):.0%}",
    }
    for peer, figures in pairs.items():
        losses = [100 * (1 - pair.untraced_ns / pair.traced_ns) for pair in figures[name]]
        low, middle, high = quantiles(losses)
        column[peer] = f"{middle:.0f}% ({low:.0f} to {high:.0f})"
    return column


def main(folder: Path) -> None:
    arguments = parse_arguments(__doc__)
    build(folder)
    rows: dict[str, dict[str, str]] = defaultdict(dict)
    for name in REQUESTS:
        for row, cell in column_for(name, folder, arguments).items():
            rows[row][name] = cell
    print_table("Throughput lost", rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
