"""Sums a per-call trace by the second, and finds the steps of the wall clock in its timestamps."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from loopprof.collectors.model.histogram import bucket_of
from loopprof.collectors.tracers.scripted.folding import HISTOGRAM_BITS

MS_NS = 1_000_000
# No host has been up for 31 years, so times from here on count from 1970.
EPOCH_MS = 10**12
# Tracers print one CPU's lines after another's, which puts them out of order by up to a second.
LEAST_STEP_MS = 3000
# A file that goes back more often than this is just not in order of time.
_MOST_STEPS_BACK = 4


@dataclass(slots=True)
class Durations:
    total_ns: int = 0
    max_ns: int = 0
    buckets: Counter[int] = field(default_factory=Counter)


@dataclass(slots=True)
class Second:
    first_ms: int
    last_ms: int
    calls: dict[str, Durations] = field(default_factory=dict)

    def absorb(self, other: "Second") -> None:
        self.first_ms = min(self.first_ms, other.first_ms)
        self.last_ms = max(self.last_ms, other.last_ms)
        for name, more in other.calls.items():
            durations = self.calls.setdefault(name, Durations())
            durations.total_ns += more.total_ns
            durations.max_ns = max(durations.max_ns, more.max_ns)
            durations.buckets.update(more.buckets)


@dataclass(slots=True)
class _Run:
    """Lines whose times follow on from each other."""

    opening_ms: int
    latest_ms: int
    went_back: bool
    seconds: dict[int, Second] = field(default_factory=dict)


def _overlaid(runs: Iterable[_Run]) -> list[Second]:
    seconds: dict[int, Second] = {}
    for run in runs:
        for number, second in run.seconds.items():
            if seconds.setdefault(number, second) is not second:
                seconds[number].absorb(second)
    return [seconds[number] for number in sorted(seconds)]


class TraceSeconds:
    def __init__(self) -> None:
        self._runs: list[_Run] = []
        self._run: _Run | None = None
        self._steps_back = 0
        self._names: set[str] = set()
        self._latest_name = ""
        self._name_changes = 0

    def add(self, at_ms: int, name: str, duration_ns: int) -> None:
        run = self._run
        if run is None or abs(at_ms - run.latest_ms) > LEAST_STEP_MS:
            run = self._run = self._run_for(at_ms, duration_ns)
        if at_ms > run.latest_ms:
            run.latest_ms = at_ms
        if name != self._latest_name:
            self._latest_name = name
            self._name_changes += 1
            self._names.add(name)

        second = run.seconds.get(at_ms // 1000)
        if second is None:
            second = run.seconds[at_ms // 1000] = Second(at_ms, at_ms)
        elif at_ms > second.last_ms:
            second.last_ms = at_ms
        elif at_ms < second.first_ms:
            second.first_ms = at_ms
        durations = second.calls.get(name) or second.calls.setdefault(name, Durations())
        durations.total_ns += duration_ns
        if duration_ns > durations.max_ns:
            durations.max_ns = duration_ns
        durations.buckets[bucket_of(duration_ns, HISTOGRAM_BITS)] += 1

    def _run_for(self, at_ms: int, duration_ns: int) -> _Run:
        behind_ms = self._run.latest_ms - at_ms if self._run else 0
        # A long call may carry the time of its entry.
        is_entry = 0 < behind_ms <= LEAST_STEP_MS + duration_ns // MS_NS
        if self._run and (is_entry or self._steps_back > _MOST_STEPS_BACK):
            return self._run
        # Around a step, lines from before and after it are mixed.
        for run in self._runs[-2:]:
            if abs(at_ms - run.latest_ms) <= LEAST_STEP_MS:
                return run
        self._steps_back += behind_ms > 0
        self._runs.append(_Run(at_ms, at_ms, went_back=behind_ms > 0))
        return self._runs[-1]

    @property
    def on_wall_clock(self) -> bool:
        return any(run.latest_ms >= EPOCH_MS for run in self._runs)

    def eras(self) -> Iterator[list[Second]]:
        """The seconds in order, with a new list wherever the clock was set back."""
        sorted_by_name = 1 < len(self._names) == self._name_changes
        in_order_of_time = (
            self._steps_back <= _MOST_STEPS_BACK
            and not sorted_by_name
            and any(run.latest_ms > run.opening_ms for run in self._runs)
        )
        era: list[_Run] = []
        for run in self._runs:
            if run.went_back and in_order_of_time and self.on_wall_clock:
                yield _overlaid(era)
                era = []
            era.append(run)
        if era:
            yield _overlaid(era)


def silence_ms(before: Second, after: Second) -> int:
    """The time between them that no call of either accounts for."""
    longest_ns = max(call.max_ns for second in (before, after) for call in second.calls.values())
    return after.first_ms - before.last_ms - longest_ns // MS_NS
