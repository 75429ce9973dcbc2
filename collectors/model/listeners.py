"""Listening sockets and their queues."""

from dataclasses import dataclass, field
from typing import Annotated

from loopprof.collectors.model.histogram import count_in
from loopprof.collectors.model.sums import (
    LATEST,
    Buckets,
    Count,
    Fold,
    NamedExact,
    Peak,
    Summable,
    add_rows,
)

MAX_TIMELINE_POINTS = 240
MAX_LISTENERS = 256


class ListenerSums(Summable, kw_only=True):
    inode: Count
    address: str
    # Its last holders outlive it.
    pids: Annotated[list[Count], Fold(lambda earlier, later: later or earlier)]
    backlog: Annotated[Count, LATEST]
    queue_max: Peak
    drops: NamedExact = {}
    accept_waits: Buckets = []

    @property
    def accepted(self) -> int:
        return count_in(self.accept_waits)

    @property
    def dropped(self) -> int:
        return sum(self.drops.values())


@dataclass
class Peaks:
    """The greatest value in each step of time. Steps double as the series grows."""

    values: list[int] = field(default_factory=list)
    _step_intervals: int = 1
    _intervals: int = 0

    def add(self, value: int) -> None:
        if self._intervals == MAX_TIMELINE_POINTS * self._step_intervals:
            self.values = list(map(max, self.values[::2], self.values[1::2]))
            self._step_intervals *= 2
        if self._intervals % self._step_intervals == 0:
            self.values.append(value)
        self.values[-1] = max(self.values[-1], value)
        self._intervals += 1


@dataclass
class Listeners:
    """Both are by the socket's inode."""

    sums: dict[int, ListenerSums] = field(default_factory=dict)
    queues: dict[int, Peaks] = field(default_factory=dict)

    def add(self, rows: list[ListenerSums]) -> int:
        """Returns how many it had to let go of."""
        still_open = {row.inode: row for row in rows}
        add_rows(self.sums, still_open)
        for row in rows:
            self.queues.setdefault(row.inode, Peaks()).add(row.queue_max)
        if len(self.sums) <= MAX_LISTENERS:
            return 0

        # A server that opens a port for each client makes listeners without end.
        def worth(each: ListenerSums) -> tuple[bool, int, int]:
            return each.inode in still_open, each.dropped, each.accepted

        ranked = sorted(self.sums.values(), key=worth, reverse=True)
        self.sums = {each.inode: each for each in ranked[: MAX_LISTENERS * 3 // 4]}
        self.queues = {inode: self.queues[inode] for inode in self.sums}
        return len(ranked) - len(self.sums)
