"""The figures of a run, by the names that recipes and results.csv use."""

from collections.abc import Callable
from dataclasses import dataclass

from loopprof.lab.experiment.results import ClientResult, Run, ServerResult
from loopprof.reports.words import ratio


@dataclass(frozen=True)
class Metric:
    label: str
    compute: Callable[[ClientResult, ServerResult], float | None]
    # What a figure is multiplied by, to be in the unit that the label gives.
    scale: float = 1

    def of(self, run: Run) -> float | None:
        return self.compute(run.client, run.server) if run.client and run.server else None

    def scaled(self, runs: list[Run]) -> list[float]:
        return [value * self.scale for run in runs if (value := self.of(run)) is not None]


def _per_s(count: int | None, server: ServerResult) -> float | None:
    return ratio(count, server.duration_ns / 1e9)


METRICS = {
    "reply_rate": Metric("replies/s", lambda c, s: c.reply_rate),
    "error_fraction": Metric("errors %", lambda c, s: ratio(c.errors, c.errors + c.replies), 100),
    "latency_mean_ns": Metric("mean response ms", lambda c, s: c.latency_mean_ns, 1e-6),
    "latency_p50_ns": Metric("p50 response ms", lambda c, s: c.latency_p50_ns, 1e-6),
    "latency_p99_ns": Metric("p99 response ms", lambda c, s: c.latency_p99_ns, 1e-6),
    "drops_per_s": Metric("queue drops/s", lambda c, s: _per_s(s.drops, s)),
    "cpu_utilization": Metric("server CPU %", lambda c, s: ratio(s.cpu_ns, s.duration_ns), 100),
    "cpu_per_reply_ns": Metric("CPU us/reply", lambda c, s: ratio(s.cpu_ns, s.replies), 1e-3),
    "client_cpu_utilization": Metric("client CPU %", lambda c, s: c.cpu_utilization, 100),
    "waits_per_s": Metric("waits/s", lambda c, s: _per_s(s.waits, s)),
    "events_per_wait": Metric("events/wait", lambda c, s: ratio(s.events, s.waits)),
    "events_per_reply": Metric("events/reply", lambda c, s: ratio(s.events, s.replies)),
    "accepts_per_phase": Metric("accepts/phase", lambda c, s: ratio(s.accepted, s.accept_phases)),
    "signal_overflows_per_s": Metric("overflows/s", lambda c, s: _per_s(s.signal_overflows, s)),
}
