#!/usr/bin/env python3
"""Checks a calibration on servers and loads that it was not fitted to. Run it as root, after
`scripts/setup --test`:

    .venv/bin/loopprof calibrate --format json > calibration.json
    .venv/bin/python scripts/bench-calibration.py calibration.json [PART...]

The parts are correction, nginx, noise and budget; the last two are for libbpf only.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from typing import cast

from bench.servers import PROGRAMS, running_nginx

import loopprof
from loopprof.collectors.calibration.store import read_calibrations, store
from loopprof.collectors.model.calibration import Calibration, Figure
from loopprof.collectors.model.lines import record_of
from loopprof.collectors.model.profile import Profile
from loopprof.collectors.model.records import Interval
from loopprof.collectors.tracers.choice import choose_tracer
from loopprof.lab import fit
from loopprof.lab.bursts import Burst, TimedServer, Workload, send_load, server_cpu, twin_servers
from loopprof.lab.calibration import HOT, MECHANISM, gather
from loopprof.lab.estimators import added, trimmed_mean
from loopprof.lab.load import LoadOptions, running_load
from loopprof.lab.server import ServerOptions, running_server
from loopprof.lab.server_stats import ServerStats
from loopprof.lab.trials import Evidence, Reading, in_random_order
from loopprof.reports.analysis.build import build_report

UNSEEN_MECHANISM = "epoll-et"
UNSEEN_LOAD = Workload(
    LoadOptions(workload="6kb", connections=32, requests=256, requests_per_connection=4)
)
PART_S = 20
NOISE_RUNS = 20
SLICE_S = 0.004


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def report_of(reading: Reading, calibration: Calibration) -> loopprof.Report:
    source = reading.source
    source.calibration = calibration
    # The server was at rest but for the bursts, and they alone set its call rate.
    source.covered_ns = sum(burst.client.duration_ns for burst in reading.bursts)
    report = build_report(Profile([source]))
    if not (report.correction and report.correction.applied):
        sys.exit(f"The calibration does not apply: {report.correction}")
    return report


def role_errors(evidence: Evidence, calibration: Calibration, role: str) -> Iterator[list[float]]:
    """For each reading: the untraced mean, the raw and the corrected error, and the margin."""
    for reading in evidence.readings:
        controls = [fit.mean_of(role)(pair.control[0]) for pair in reading.pairs]
        names = fit.names_in(reading.bursts[0], [role])
        rows = [row for row in report_of(reading, calibration).syscalls if row.name in names]
        awake = fit.awake_readings(reading, role)
        if not awake or not any(controls):
            continue
        untraced_ns = statistics.fmean(mean for mean in controls if mean)
        calls = sum(row.calls for row in rows)
        raw_ns = sum(row.cpu_ns or 0 for row in rows) / calls
        change_ns = sum(row.corrected_cpu_ns or 0 for row in rows) / calls - raw_ns
        if role == "wait":  # the server cannot time the CPU of one that slept
            raw_ns = statistics.fmean(awake.elements())
        margin_ns = sum(row.cpu_margin_ns or 0 for row in rows) / calls
        yield [untraced_ns, raw_ns - untraced_ns, raw_ns + change_ns - untraced_ns, margin_ns]


def print_cost(label: str, evidence: Evidence, calibration: Calibration) -> None:
    measured = fit.effect(evidence, lambda burst: burst.server.cpu_ns)
    predicted_ns = statistics.median(
        (report_of(reading, calibration).cpu.tracer_ns or 0) / len(reading.bursts)
        for reading in evidence.readings
    )
    error = predicted_ns / measured.value - 1
    is_resolved = measured.margin <= 0.25 * measured.value
    print(
        f"  CPU added to a burst on {label}: predicted {predicted_ns / 1000:,.0f} us, measured "
        f"{measured.value / 1000:,.0f} ± {measured.margin / 1000:,.0f} us, {error:+.0%}: "
        f"{verdict(abs(error) <= 0.25) if is_resolved else 'UNRESOLVED'}"
    )


def gather_on(calibration: Calibration, twins: tuple[TimedServer, TimedServer]) -> Evidence:
    tracer = choose_tracer(calibration.tracer)
    return gather(tracer, twins, [UNSEEN_LOAD], PART_S, lambda done: None)[UNSEEN_LOAD]


def check_correction(calibration: Calibration) -> None:
    with twin_servers(UNSEEN_MECHANISM) as twins:
        evidence = gather_on(calibration, twins)
    paid = fit.paid_by_controls(evidence, fit.short_call_ns)
    print("  role     untraced  raw error  corrected error  stated margin (ns)")
    for role in fit.TIMED_ROLES:
        columns = zip(*role_errors(evidence, calibration, role), strict=True)
        untraced, raw, corrected, margin = map(trimmed_mean, columns)
        untraced_ns, error = untraced.value - paid.value, added(corrected, paid)
        limit_ns = margin.value if evidence.against_twin else max(0.1 * untraced_ns, 100)
        print(
            f"  {role:<8} {untraced_ns:8,.0f} {raw.value + paid.value:+10,.0f} "
            f"{error.value:+9,.0f} ± {error.margin:<5,.0f} {margin.value:13,.0f}  "
            f"{verdict(abs(error.value) <= limit_ns)}"
        )
    print_cost(UNSEEN_MECHANISM, evidence, calibration)


class Nginx(TimedServer):
    """Stands in for the reference server, but knows only its CPU time."""

    def __init__(self, pid: int, port: int) -> None:
        self.pid = pid
        self._url = f"http://127.0.0.1:{port}"

    def _cpu_at_rest_ns(self) -> int:
        while Path(f"/proc/{self.pid}/stat").read_text().split()[2] != "S":
            time.sleep(0.0002)
        return int(Path(f"/proc/{self.pid}/schedstat").read_text().split()[0])

    def burst(self, workload: Workload) -> Burst:
        before_ns = self._cpu_at_rest_ns()
        result = send_load(self._url, workload)
        stats = SimpleNamespace(cpu_ns=self._cpu_at_rest_ns() - before_ns)
        return Burst(cast(ServerStats, stats), result)


@contextmanager
def timed_nginx() -> Iterator[Nginx]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "bytes").mkdir()
        Path(folder, "bytes/6144").write_bytes(b"x" * 6144)
        with running_nginx(Path(folder), server_cpu()) as nginx:
            yield Nginx(nginx.pid, nginx.port)


def check_nginx(calibration: Calibration) -> None:
    with timed_nginx() as one, timed_nginx() as other:
        print_cost("nginx", gather_on(calibration, (one, other)), calibration)


def check_noise(calibration: Calibration) -> None:
    runs: list[Figure] = []
    with twin_servers(MECHANISM) as (server, _):
        for _run in range(NOISE_RUNS):
            pairs = [in_random_order(server, server, HOT) for _ in range(calibration.hot.pairs)]
            runs.append(fit.difference(pairs, fit.working_call_ns))
    covered = sum(run.covers_zero for run in runs)
    widest_ns = max(2 * run.margin for run in runs)
    overhead_ns = calibration.hot.call_overhead_ns.value
    print(f"  A/A covers zero in {covered} of {NOISE_RUNS} runs: {verdict(covered >= 17)}")
    print(
        f"  its widest interval spans {widest_ns:.0f} ns, against an overhead of "
        f"{overhead_ns:.0f} ns: {verdict(widest_ns < overhead_ns / 2)}"
    )


def windows_in(path: Path) -> list[tuple[int, int]]:
    records = map(record_of, path.read_bytes().splitlines())
    windows = [each for each in records if isinstance(each, Interval) and each.covered_ns]
    return [(window.end_ns - window.covered_ns, window.end_ns) for window in windows]


def window_cost_ns(samples: list[ServerStats], start_ns: int, end_ns: int) -> float | None:
    """By the server's own timing: its calls around one window, against those just outside it."""
    first = sum(sample.monotonic_ns < start_ns - 1_000_000 for sample in samples) - 1
    last = sum(sample.monotonic_ns < end_ns + 1_000_000 for sample in samples)
    if first < 4 or last + 4 >= len(samples):
        return None
    edges = [samples[index] for index in (first - 4, first, last, last + 4)]
    before, inside, after = (later.since(earlier) for earlier, later in pairwise(edges))
    extra_ns = compared_calls = 0.0
    for name, timing in (inside.timing or {}).items():
        outside = [stats.timing[name].awake_ns for stats in (before, after) if stats.timing]
        if name != "epoll_wait" and (count := sum(each.count for each in outside)):
            usual_ns = sum(each.sum for each in outside) / count
            extra_ns += timing.awake_ns.sum - timing.awake_ns.count * usual_ns
            compared_calls += timing.awake_ns.count
    return extra_ns * sum(inside.calls.values()) / compared_calls if compared_calls else None


def check_budget(calibration: Calibration) -> None:
    # With sendfile the server has more to do than its client. Without, it sometimes waits for it.
    for sendfile in True, False:
        check_budget_on(
            calibration,
            ServerOptions(
                mechanism=UNSEEN_MECHANISM, sendfile=sendfile, self_timing=True, cpu=server_cpu()
            ),
        )


def check_budget_on(calibration: Calibration, options: ServerOptions) -> None:
    load = LoadOptions(
        workload="6kb", connections=64, duration_s=60, cpu=min(os.sched_getaffinity(0))
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        running_server(options) as server,
        running_load(server.url, load),
    ):
        os.environ["XDG_STATE_HOME"] = folder
        store(calibration)
        path = Path(folder, "budget.loopprof")
        flags = ["-p", str(server.pid), "-d", str(PART_S), "--budget", "1%", "-o", str(path)]
        command = [str(PROGRAMS / "loopprof"), "record", *flags]
        samples = []
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
            while run.poll() is None:
                samples.append(server.stats())
                time.sleep(SLICE_S)
        report, windows = loopprof.report(path), windows_in(path)

    start_ns = windows[0][0]
    during = [each for each in samples if 0 <= each.monotonic_ns - start_ns <= report.duration_ns]
    own = during[-1].since(during[0])
    known = [cost for window in windows if (cost := window_cost_ns(samples, *window)) is not None]
    cost = statistics.fmean(known) * len(windows) / own.cpu_ns
    print(
        f"  budget of 1%, server {own.cpu_ns / own.monotonic_ns:.0%} busy, {len(windows)} windows: "
        f"cost {cost:.2%} by its own timing, {(report.cpu.tracer_ns or 0) / own.cpu_ns:.2%} by the "
        f"report: {verdict(cost <= 0.015)}"
    )
    for row in report.syscalls:
        if made := own.calls.get(row.name):
            error, margin = row.calls / made - 1, (row.calls_margin or 0) / made
            print(
                f"  {row.name:<11} made {made:>9,}, estimated {row.calls:>9,} "
                f"± {margin:.0%}, {error:+.1%}: {verdict(abs(error) <= 0.1)}"
            )


def main() -> None:
    parts = {
        "correction": check_correction,
        "nginx": check_nginx,
        "noise": check_noise,
        "budget": check_budget,
    }
    if len(sys.argv) < 2 or not parts.keys() >= set(sys.argv[2:]):
        sys.exit(__doc__)
    for calibration in read_calibrations(Path(sys.argv[1])):
        print(calibration.tracer)
        for name in sys.argv[2:] or parts:
            if calibration.method == "windows" or name in ("correction", "nginx"):
                parts[name](calibration)
                sys.stdout.flush()


if __name__ == "__main__":
    main()
