#!/usr/bin/env python3
"""What each tracer adds to a call, beside its peers. docs/overhead.md gives the method.

Run as root, after `scripts/setup --test` and `apt-get install libbpf-tools bpftrace linux-perf`.
"""

import argparse
import os
import platform
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
KINDS = {"w": "epoll_wait(0)", "r": "recv", "s": "write, sleep in read"}
WINDOWS = 25
REFERENCE = "syscount -L"
RATIOS = [
    *(("loopprof", peer) for peer in (REFERENCE, "the floor", "empty programs")),
    ("loopprof --tracer bcc", "bpftrace, a line a call"),
    ("loopprof --tracer bpftrace", "bpftrace, a line a call"),
    ("loopprof --tracer dtrace", "dtrace, a line a call"),
]
# The peers need tracefs, which is mounted only for them.
WITH_TRACEFS = [
    *("unshare", "--mount", "sh", "-c"),
    'mount -t tracefs none /sys/kernel/tracing; mount -t debugfs none /sys/kernel/debug; exec "$@"',
    "sh",
]
ENTER = "tracepoint:raw_syscalls:sys_enter /pid == $1/ { @start[tid] = nsecs; }"
RETURN = "tracepoint:raw_syscalls:sys_exit /@start[tid]/"
HIST_AND_SUM = "$ns = nsecs - @start[tid]; @h[args->id] = hist($ns); @s[args->id] = sum($ns);"


@dataclass(frozen=True)
class Peer:
    name: str
    command: list[str]
    # Some say nothing on attaching, or say it early, so we also wait.
    ready_word: str | None
    settle_s: float = 0.0


def build(folder: Path) -> None:
    warnings = ["-O2", "-Wall", "-Wextra", "-Werror"]
    bpf = ["clang", "-target", "bpf", "-g", "-c", f"-I/usr/include/{platform.machine()}-linux-gnu"]
    for output, compiler, source, extra in [
        ("call_timer", ["cc"], "scripts/bench/call_timer.c", []),
        ("bpf_runner", ["cc"], "tests/targets/bpf_runner.c", ["-lbpf"]),
        ("floor.o", bpf, "scripts/bench/floor.bpf.c", []),
        ("empty.o", bpf, "scripts/bench/floor.bpf.c", ["-DEMPTY"]),
    ]:
        files = [str(ROOT / source), "-o", str(folder / output)]
        subprocess.run([*compiler, *warnings, *files, *extra], check=True)


def peers(folder: Path, pid: str) -> list[Peer]:
    runner = str(folder / "bpf_runner")
    record = [str(ROOT / ".venv/bin/loopprof"), "record", "-p", pid, "-o", os.devnull, "--tracer"]
    syscount = ["stdbuf", "-oL", "syscount", "-L", "-p", pid]
    bpftrace = ["bpftrace", "-B", "line", "-e", f"{ENTER} {RETURN} {{ {HIST_AND_SUM} }}", pid]
    bpftrace_lines = ["bpftrace", "-B", "line", str(ROOT / "scripts/bench/per_call.bt"), pid]
    dtrace_lines = ["dtrace", "-s", str(ROOT / "scripts/bench/per_call.d"), pid]
    forky = subprocess.check_output(ROOT / "scripts/forky-root", text=True).strip()
    with_dtrace = ["env", f"PATH={forky}:{os.environ['PATH']}"]
    return [
        Peer("empty programs", [runner, str(folder / "empty.o"), pid], "ready"),
        Peer("the floor", [runner, str(folder / "floor.o"), pid], "ready"),
        Peer("loopprof", [*record, "libbpf"], "attached"),
        Peer("loopprof --tracer bcc", [*record, "bcc"], "attached"),
        Peer("loopprof --tracer bpftrace", [*record, "bpftrace"], "attached"),
        Peer("loopprof --tracer dtrace", [*with_dtrace, *record, "dtrace"], "attached"),
        Peer("bpftrace, a line a call", [*WITH_TRACEFS, *bpftrace_lines], "ready"),
        Peer("dtrace, a line a call", [*with_dtrace, *dtrace_lines], "ready"),
        Peer(REFERENCE, [*WITH_TRACEFS, *syscount], "Tracing"),
        Peer("bpftrace, hist and sum", [*WITH_TRACEFS, *bpftrace], "Attaching", 0.7),
        Peer("perf trace -s", [*WITH_TRACEFS, "perf", "trace", "-s", "-p", pid], None, 1.0),
        Peer("strace -c", ["strace", "-c", "-p", pid], "attached", 0.05),
    ]


@contextmanager
def attached(peer: Peer) -> Iterator[None]:
    with subprocess.Popen(
        peer.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        assert process.stdout
        try:
            if peer.ready_word and not any(peer.ready_word.encode() in x for x in process.stdout):
                sys.exit(f"{peer.name} did not attach. Is it installed, and are you root?")
            # A tracer that prints for each call must not block on a full pipe.
            reader = subprocess.Popen(["tail"], stdin=process.stdout, stdout=subprocess.PIPE)
            time.sleep(peer.settle_s)
            yield
            if process.poll() is not None:
                sys.exit(f"{peer.name} ended early: {reader.communicate()[0].decode()}")
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()
        reader.communicate()


class CallTimer:
    def __init__(self, folder: Path, cpu: int) -> None:
        command = ["taskset", "-c", str(cpu), str(folder / "call_timer")]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )

    def ns_per_call(self, kind: str) -> float:
        """The lower quartile of many short windows: other guests only ever add time."""
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(kind.encode() * WINDOWS)
        windows = [float(self.process.stdout.readline()) for _ in range(WINDOWS)]
        return statistics.quantiles(windows)[0]


def time_calls(target: CallTimer, bystander: CallTimer) -> dict[str, float]:
    times_ns = {label: target.ns_per_call(kind) for kind, label in KINDS.items()}
    return times_ns | {"other processes": bystander.ns_per_call("w")}


def print_table(untraced_ns: dict[str, list[float]], added_ns: dict[str, dict[str, float]]) -> None:
    print(f"| Added, ns | {' | '.join(untraced_ns)} |\n|:--|{'--:|' * len(untraced_ns)}")
    untraced = (f"{statistics.median(times):,.0f}" for times in untraced_ns.values())
    print(f"| (the call, untraced) | {' | '.join(untraced)} |")
    for name, added in added_ns.items():
        print(f"| {name} | {' | '.join(f'{ns:,.0f}' for ns in added.values())} |")
    for ours, theirs in RATIOS:
        if {ours, theirs} <= added_ns.keys():
            ratios = (f"{ns / added_ns[theirs][key]:.2f}" for key, ns in added_ns[ours].items())
            print(f"| {ours} / {theirs} | {' | '.join(ratios)} |")


def measure(folder: Path, rounds: int, only: list[str]) -> None:
    *others, timer_cpu = sorted(os.sched_getaffinity(0))
    target, bystander = CallTimer(folder, timer_cpu), CallTimer(folder, timer_cpu)
    os.sched_setaffinity(0, others or [timer_cpu])
    chosen = [
        peer for peer in peers(folder, str(target.process.pid)) if not only or peer.name in only
    ]
    untraced_ns: dict[str, list[float]] = defaultdict(list)
    added_ns: dict[str, dict[str, list[float]]] = {peer.name: defaultdict(list) for peer in chosen}
    before = time_calls(target, bystander)
    for number in range(rounds):
        print(f"round {number + 1} of {rounds}", file=sys.stderr)
        for peer in random.sample(chosen, len(chosen)):
            with attached(peer):
                traced = time_calls(target, bystander)
            after = time_calls(target, bystander)
            for key, traced_ns in traced.items():
                untraced_ns[key].append(after[key])
                added_ns[peer.name][key].append(traced_ns - (before[key] + after[key]) / 2)
            before = after
    medians_ns = {
        name: {key: statistics.median(values) for key, values in added.items()}
        for name, added in added_ns.items()
    }
    print_table(untraced_ns, medians_ns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("only", nargs="*", help="run only the tracers with these names")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        build(Path(folder))
        measure(Path(folder), arguments.rounds, arguments.only)


if __name__ == "__main__":
    main()
