#!/usr/bin/env python3
"""What each tracer adds to a call, beside its peers. docs/overhead.md gives the method.

Run as root, after `scripts/setup --test` and `apt-get install libbpf-tools bpftrace linux-perf`.
"""

import os
import tempfile
from pathlib import Path
from statistics import median

from bench.peers import Pair, Timer, build, paired_rounds, parse_arguments, peers, print_table

KINDS = {"w": "epoll_wait(0)", "r": "recv", "s": "write, sleep in read"}
RATIOS = [
    *(("loopprof", peer) for peer in ("syscount -L", "the floor", "empty programs")),
    ("loopprof --tracer bcc", "bpftrace, a line a call"),
    ("loopprof --tracer bpftrace", "bpftrace, a line a call"),
    ("loopprof --tracer dtrace", "dtrace, a line a call"),
]


def rows_of(pairs: dict[str, dict[str, list[Pair]]]) -> dict[str, dict[str, str]]:
    added_ns = {
        name: {
            key: median(pair.traced_ns - pair.untraced_ns for pair in rounds)
            for key, rounds in figures.items()
        }
        for name, figures in pairs.items()
    }
    untraced_ns = {
        key: median(pair.untraced_ns for figures in pairs.values() for pair in figures[key])
        for key in next(iter(pairs.values()))
    }
    rows = {
        name: {key: f"{ns:,.0f}" for key, ns in figures.items()}
        for name, figures in {"(the call, untraced)": untraced_ns, **added_ns}.items()
    }
    for ours, theirs in RATIOS:
        if {ours, theirs} <= added_ns.keys():
            rows[f"{ours} / {theirs}"] = {
                key: f"{ns / added_ns[theirs][key]:.2f}" for key, ns in added_ns[ours].items()
            }
    return rows


def main(folder: Path) -> None:
    arguments = parse_arguments(__doc__)
    build(folder)
    *others, timer_cpu = sorted(os.sched_getaffinity(0))
    target, bystander = (Timer(timer_cpu, folder / "call_timer") for _ in range(2))
    os.sched_setaffinity(0, others or [timer_cpu])

    def time_calls() -> dict[str, float]:
        times_ns = {label: target.ns_each(kind) for kind, label in KINDS.items()}
        return times_ns | {"other processes": bystander.ns_each("w")}

    pairs = paired_rounds(peers(folder, str(target.process.pid)), arguments, time_calls)
    print_table("Added, ns", rows_of(pairs))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
