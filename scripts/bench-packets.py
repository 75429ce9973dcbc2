#!/usr/bin/env python3
"""What the programs on the network path add to another process's packets. See docs/overhead.md."""

import os
import random
import re
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median, quantiles

from bench.peers import ROOT, Peer, Timer, attached, build, print_table

KINDS = {"t": "TCP", "u": "Unix stream", "d": "UDP"}
# By how many of the programs are attached.
ROWS = {"1": "added", "2": "added, if the target has Unix streams"}
ROUNDS = 1000


def holding_programs(cpu: int, folder: Path) -> Timer:
    """The programs outlive their probe, so that they can be switched on and off in a moment."""
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as target:
        command = [str(ROOT / "build/loopprof-probe"), "-p", str(target.pid)]
        with attached(Peer("loopprof", command, "attached")) as probe_pid:
            held = "".join(each.read_text() for each in Path(f"/proc/{probe_pid}/fdinfo").iterdir())
            timer = Timer(cpu, folder / "packet_timer", *re.findall(r"prog_id:\s+(\d+)", held))
            timer.ns_each("0")
    return timer


def main(folder: Path) -> None:
    build(folder)
    *others, timer_cpu = sorted(os.sched_getaffinity(0))
    timer = holding_programs(timer_cpu, folder)
    os.sched_setaffinity(0, others or [timer_cpu])
    times_ns: dict[tuple[str, str], list[float]] = defaultdict(list)
    for _ in range(ROUNDS):
        for programs in random.sample(["0", *ROWS], 1 + len(ROWS)):
            timer.ns_each(programs)
            for kind in KINDS:
                times_ns[programs, kind].append(min(timer.ns_each(kind) for _ in range(2)))
    timer.process.communicate()
    rows: dict[str, dict[str, str]] = defaultdict(dict)
    for kind, label in KINDS.items():
        bare_ns = times_ns["0", kind]
        rows["(with its send and receive, untraced)"][label] = f"{median(bare_ns):,.0f}"
        for programs, row in ROWS.items():
            pairs = zip(times_ns[programs, kind], bare_ns, strict=True)
            low, middle, high = quantiles(traced - bare for traced, bare in pairs)
            rows[row][label] = f"{middle:.0f} ({low:.0f} to {high:.0f})"
    print_table("A packet, ns", rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
