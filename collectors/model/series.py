"""What is kept of the course of a recording, in bounded memory."""

from dataclasses import dataclass, field
from itertools import pairwise

MAX_TIMELINE_POINTS = 240
MAX_SPANS = 32
# Two spells of trouble with no more than this between them are one.
_LULL_NS = 1_100_000_000


@dataclass
class Peaks:
    """The greatest value in each step of time. Steps double as the series grows."""

    values: list[int] = field(default_factory=list)
    _step_intervals: int = 1
    _intervals: int = 0

    def zeroed(self) -> "Peaks":
        """Another series that is in step with this one."""
        return Peaks([0] * len(self.values), self._step_intervals, self._intervals)

    def add(self, value: int) -> None:
        if self._intervals == MAX_TIMELINE_POINTS * self._step_intervals:
            self.values = list(map(max, self.values[::2], self.values[1::2]))
            self._step_intervals *= 2
        if self._intervals % self._step_intervals == 0:
            self.values.append(value)
        self.values[-1] = max(self.values[-1], value)
        self._intervals += 1


@dataclass
class Spans:
    """Starts and ends, added in order of time. When there are too many, the closest two join."""

    spans_ns: list[tuple[int, int]] = field(default_factory=list)

    def add(self, start_ns: int, end_ns: int) -> None:
        spans = self.spans_ns
        if spans and start_ns - spans[-1][1] <= _LULL_NS:
            spans[-1] = min(spans[-1][0], start_ns), max(spans[-1][1], end_ns)
            return
        spans.append((start_ns, end_ns))
        if len(spans) <= MAX_SPANS:
            return
        gaps_ns = [later[0] - earlier[1] for earlier, later in pairwise(spans)]
        at = gaps_ns.index(min(gaps_ns))
        starts_ns, ends_ns = zip(*spans[at : at + 2], strict=True)
        spans[at : at + 2] = [(min(starts_ns), max(ends_ns))]
