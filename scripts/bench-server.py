#!/usr/bin/env python3
"""Sets epoll-et against one nginx worker, serving one byte to wrk. Needs `scripts/setup --test`.

The two take turns in one-second runs on one CPU, and each adjacent pair gives a ratio. With wrk on
another CPU, wrk may be what limits both. On the same CPU, every cycle that a server saves counts.
"""

import os
import re
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path
from statistics import median, quantiles
from typing import NamedTuple

from bench.servers import Server, charged_ns, free_port, running_nginx, serving

SERVER_CPU, OTHER_CPU = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
PAIRS = 9
CASES = {"keep-alive": [], "a connection a request": ["--header", "Connection: close"]}

# nginx at its fastest: no log, and no file to open.
FASTEST_NGINX = {
    "events": "worker_connections 4096; multi_accept on;",
    "listen": "backlog=4096",
    "site": "keepalive_requests 1000000000; return 200 a;",
}


class Run(NamedTuple):
    replies_per_s: float
    cpu_us_per_reply: float


def measure(server: Server, wrk_flags: list[str], wrk_cpu: int) -> Run:
    url = f"http://127.0.0.1:{server.port}/bytes/1"
    before_ns = charged_ns(server.pid)
    command = ["taskset", "-c", str(wrk_cpu), "wrk", "-t1", "-c64", "-d1s", *wrk_flags, url]
    report = subprocess.check_output(command, text=True)
    figures = re.search(r"(\d+) requests in.*Requests/sec: +([\d.]+)", report, re.DOTALL)
    if not figures or "Non-2xx" in report or "Socket errors" in report:
        sys.exit(f"wrk saw errors:\n{report}")
    return Run(float(figures[2]), (charged_ns(server.pid) - before_ns) / 1000 / int(figures[1]))


def compare(ours: Server, nginx: Server, case: str, wrk_cpu: int) -> None:
    runs: dict[Server, list[Run]] = {ours: [], nginx: []}
    for pair in range(PAIRS):
        for server in (ours, nginx) if pair % 2 else (nginx, ours):
            runs[server].append(measure(server, CASES[case], wrk_cpu))
    print(f"{case}, wrk on {'the same' if wrk_cpu == SERVER_CPU else 'another'} CPU")
    for name, server in [("epoll-et", ours), ("nginx", nginx)]:
        rate, cpu_us = map(median, zip(*runs[server], strict=True))
        print(f"  {name:<9}{rate:>9,.0f} replies/s {cpu_us:6.2f} us of CPU a reply")
    pairs = zip(runs[ours], runs[nginx], strict=True)
    low, middle, high = quantiles(a.replies_per_s / b.replies_per_s for a, b in pairs)
    print(f"  epoll-et over nginx: {middle:.2f} (quartiles {low:.2f} and {high:.2f})")


def main() -> None:
    port = free_port()
    flags = ["--mechanism=epoll-et", f"--listen=127.0.0.1:{port}"]
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(port, SERVER_CPU, "loopprof", "server", *flags) as ours,
        running_nginx(Path(folder), SERVER_CPU, 0, **FASTEST_NGINX) as nginx,
    ):
        for wrk_cpu, case in product([SERVER_CPU, OTHER_CPU], CASES):
            compare(ours, nginx, case, wrk_cpu)


if __name__ == "__main__":
    main()
