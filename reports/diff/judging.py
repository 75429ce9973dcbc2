"""Which of the overall figures got worse or better, by more than noise would explain."""

import statistics
from dataclasses import dataclass
from functools import cached_property

from loopprof.collectors.words import duration, percent
from loopprof.reports.diff.model import FindingChange, Row
from loopprof.reports.diff.sides import RunFigures, Side

USUAL_THRESHOLD = 0.05
_MS = 1_000_000


@dataclass(frozen=True)
class _Noise:
    """How far apart two single runs of one server may lie. docs/diff.md has the evidence."""

    share: float
    floor_ns: int
    # Of each run. With fewer, one or two requests decide the figure.
    least_requests: int


_LATENCY_NOISE = {
    "request_p50_ns": _Noise(0.2, _MS, 5),
    "request_mean_ns": _Noise(0.5, 5 * _MS, 5),
    "request_p99_ns": _Noise(1, 50 * _MS, 300),
}
# Repeated runs measure their own noise, but not the error that they share: latency is true to
# about this, and a percentile that crosses into the next bucket jumps by up to a sixteenth.
_LEAST_LATENCY_NS = 200_000
_LEAST_PERCENTILE_SHARE = 0.07
# Of runs that are too short to even out the machine.
_STEADY_RUN_NS = 10_000 * _MS
_CPU_NOISE_SHARE = 0.5
# On a busy machine, caches are cold and a request may queue for a few of a neighbour's time slices.
_BUSY_CPU_NOISE_SHARE = 2.0
_BUSY_QUEUE_NS = 10 * _MS
_CPU_NOISE_CORES = 0.05
_LEAST_UNANSWERED_SHARE = 0.05
_LEAST_UNANSWERED = 5
# A server that answers less than this share of what it did may be quick for that reason alone.
LEAST_COMPARABLE_RATE = 0.5
# More calls are no worse if they cost no more, and the client's tail is too noisy to fail a build.
_BY_THRESHOLD = {"reply_rate", "error_fraction", "latency_mean_ns"}
_JUDGED = {*_BY_THRESHOLD, *_LATENCY_NOISE, "cpu_ns", "unanswered_fraction"}
_STARVED = "cpu-starved"
_WORK_LOST = {"datagram-drops", "listen-overflow", "fd-limit", "ports-exhausted"}


def is_judged(row: Row) -> bool:
    """Whether the row can be a regression."""
    known = row.compared.before is not None and row.compared.after is not None
    return known and row.scope == "overall" and row.quantity in _JUDGED


def fell_silent(before: Side, after: Side) -> bool:
    is_silent = any(run.requests and not run.answered for run in after.runs)
    return before.has_requests and is_silent


def _cores(runs: list[RunFigures]) -> float:
    return statistics.fmean((run.cpu_ns or 0) / run.duration_ns for run in runs)


@dataclass(frozen=True)
class Judge:
    """Says what is worse in `after`. With the sides swapped, that is what got better."""

    before: Side
    after: Side
    # The overall rows by quantity, and the two means of each in this judge's order.
    rows: dict[str, Row]
    means: dict[str, tuple[float, float]]
    per: str | None
    # None unless the user gave one.
    given_threshold: float | None
    # The ids of the findings that only `before` has, and of those that only `after` has.
    cured: list[str]
    caught: list[str]

    @classmethod
    def both_ways(
        cls,
        before: Side,
        after: Side,
        rows: list[Row],
        findings: list[FindingChange],
        per: str | None,
        threshold: float | None,
    ) -> tuple["Judge", "Judge"]:
        overall = {row.quantity: row for row in rows if row.scope == "overall"}
        means = {
            name: (row.compared.before, row.compared.after)
            for name, row in overall.items()
            if row.compared.before is not None and row.compared.after is not None
        }
        swapped = {name: (second, first) for name, (first, second) in means.items()}
        went, came = ([each.id for each in findings if each.status == s] for s in ("went", "came"))
        return (
            cls(before, after, overall, means, per, threshold, went, came),
            cls(after, before, overall, swapped, per, threshold, came, went),
        )

    @cached_property
    def threshold(self) -> float:
        return USUAL_THRESHOLD if self.given_threshold is None else self.given_threshold

    def worse(self) -> list[str]:
        names = [name for name in self.means if name in _JUDGED and self._is_worse(name)]
        names += ["request_rate"] * fell_silent(self.before, self.after)
        # One tracer may see a fault that another cannot.
        if self.before.summary().tracers != self.after.summary().tracers:
            return names
        # One that is only ever folded under a cause stands or falls with that.
        causes = self._causes - {_STARVED} if self.met_a_neighbour else self._causes
        return names + [id for id in self.caught if id in causes]

    @cached_property
    def _causes(self) -> set[str]:
        return {finding.id for report in self.after.reports for finding in report.findings}

    @property
    def met_a_neighbour(self) -> bool:
        """In a single run, a want of CPU says more of the machine than of the change."""
        row = self.rows.get("request_mean_ns")
        is_timed = self.before.has_requests and self.after.has_requests
        return _STARVED in self._causes and is_timed and not (row and row.tests)

    def _rise(self, name: str) -> float:
        before, after = self.means.get(name, (0, 0))
        return after - before

    def _exceeds(self, name: str, share: float = 0, floor: float = 0) -> bool:
        tests = self.rows[name].tests
        worse_by = -self._rise(name) if name == "reply_rate" else self._rise(name)
        least = max(max(share, self.threshold) * self.means[name][0], floor)
        return worse_by > least and (not tests or tests.significant)

    def _is_worse(self, name: str) -> bool:
        if name in _LATENCY_NOISE:
            return self._is_slower(name)
        if name == "unanswered_fraction":
            is_often = any(run.unanswered >= _LEAST_UNANSWERED for run in self.after.runs)
            return is_often and self._exceeds(name, 1, _LEAST_UNANSWERED_SHARE)
        return self._exceeds(name) and not (name == "cpu_ns" and self.cpu_excuse())

    def _is_slower(self, name: str) -> bool:
        noise = _LATENCY_NOISE[name]
        if any(run.answered < noise.least_requests for run in self.after.runs):
            # Few requests are what a server that has become very slow answers.
            return name == "request_mean_ns" and self._exceeds(name, 10, 100 * _MS)
        if name == "request_p99_ns" and not self._has_sound_tail(noise):
            return False
        if self.rows[name].tests:
            share = 0 if name == "request_mean_ns" else _LEAST_PERCENTILE_SHARE
            return self._exceeds(name, share, _LEAST_LATENCY_NS)
        # A queue grows steeply with any slowing of the machine, where a wait for a peer does not.
        queued_ns = min(self.means.get("request_queued_ns", (0, 0))[0], self.means[name][0])
        floor_ns = max(noise.floor_ns, noise.share * self.means[name][0] + queued_ns / 2)
        if self.met_a_neighbour:
            floor_ns += min(self.means.get("request_queued_ns", (0, 0))[1], _BUSY_QUEUE_NS)
        return self._exceeds(name, floor=floor_ns)

    def _has_sound_tail(self, noise: _Noise) -> bool:
        """Where about 1% of requests are slow anyway, one more moves p99 all the way to them."""
        if any(run.answered < noise.least_requests for run in self.before.runs):
            return False
        longest_ns = min(
            run.requests.latency_max_ns or 0 for run in self.before.runs if run.requests
        )
        is_new = self.means["request_p99_ns"][1] > 2 * longest_ns
        return is_new or self._exceeds("request_mean_ns", _LATENCY_NOISE["request_mean_ns"].share)

    def cpu_excuse(self) -> str | None:
        """Why CPU that rose by more than the threshold is no regression, if it is none."""
        runs = self.before.runs + self.after.runs
        if "cpu_ns" not in self.means or not self._exceeds("cpu_ns"):
            return None
        # Only where requests are measured does latency stand guard for the clients.
        if not all(run.report and run.report.all_requests for run in runs):
            return None
        rises = [self.means["cpu_ns"]]
        if each_ns := self.means.get("cpu_per_request_ns"):
            extra_ns = each_ns[1] - each_ns[0]
            if self.per is None and extra_ns <= self.threshold * each_ns[0]:
                return "the server answered more requests, at no greater cost for each"
            saved_ns = -self._rise("request_mean_ns")
            if saved_ns > max(extra_ns, _MS):
                return (
                    f"requests became {duration(saved_ns)} quicker, for "
                    f"{duration(max(extra_ns, 0))} more CPU each"
                )
            rises += [each_ns] * (self.per is None)
        elif _WORK_LOST.intersection(self.cured) or fell_silent(self.after, self.before):
            return "the server now does work that it lost before"
        if self.rows["cpu_ns"].tests or self.given_threshold is not None:
            return None
        if all(run.busy_polls for run in runs):
            return "a loop that never sleeps takes whatever CPU the machine has to spare"
        if all(run.duration_ns >= _STEADY_RUN_NS for run in runs):
            return None
        before, after = min(rises, key=lambda pair: pair[1] / max(pair[0], 1))
        extra_cores = _cores(self.after.runs) * (1 - before / after)
        share = _BUSY_CPU_NOISE_SHARE if self.met_a_neighbour else _CPU_NOISE_SHARE
        if after <= before * (1 + share) or extra_cores <= _CPU_NOISE_CORES:
            return (
                f"short single runs may differ by {share:.0%}, or by "
                f"{percent(_CPU_NOISE_CORES)}% of a core. Repeat the runs, or give --threshold"
            )
        return None
