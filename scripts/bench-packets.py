#!/usr/bin/env python3
"""What the programs on the network path add to another process's packets. See docs/overhead.md."""

import os
import tempfile
from pathlib import Path
from statistics import median, quantiles

from bench.peers import Timer, build, paired_rounds, parse_arguments, peers, print_table

KINDS = {"t": "TCP", "u": "Unix stream", "d": "UDP"}
WITH, WITHOUT = "loopprof", "loopprof --no-requests"


def main(folder: Path) -> None:
    arguments = parse_arguments(__doc__)
    arguments.only = [WITH, WITHOUT]
    build(folder)
    *others, timer_cpu = sorted(os.sched_getaffinity(0))
    target, bystander = (Timer(timer_cpu, folder / "packet_timer") for _ in range(2))
    os.sched_setaffinity(0, others or [timer_cpu])

    def time_packets() -> dict[str, float]:
        return {label: bystander.ns_each(kind) for kind, label in KINDS.items()}

    pairs = paired_rounds(peers(folder, str(target.process.pid)), arguments, time_packets)
    rows: dict[str, dict[str, str]] = {"(with its send and receive, untraced)": {}, "added": {}}
    for label in KINDS.values():
        rounds = list(zip(pairs[WITH][label], pairs[WITHOUT][label], strict=True))
        untraced_ns = median(pair.untraced_ns for pair, _ in rounds)
        low, middle, high = quantiles(
            (one.traced_ns - one.untraced_ns) - (other.traced_ns - other.untraced_ns)
            for one, other in rounds
        )
        cells = f"{untraced_ns:,.0f}", f"{middle:.0f} ({low:.0f} to {high:.0f})"
        for row, cell in zip(rows.values(), cells, strict=True):
            row[label] = cell
    print_table("A packet, ns", rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
