"""Iterations of a loop that took too long."""

from dataclasses import dataclass, field

from msgspec import Struct

from loopprof.collectors.model.sums import Count

MAX_STALLS = 100
# A stall that was never seen to end may be only a thread on its way out, unless it is this long.
ABANDONED_STALL_NS = 1_000_000_000


class Frame(Struct, array_like=True, frozen=True):
    module: str
    build_id: str
    offset: Count


class StallRecord(Struct, kw_only=True):
    pid: Count
    tid: Count
    start_ns: Count
    duration_ns: Count
    ongoing: bool
    off_cpu_ns: Count
    run_delay_ns: Count
    transfers: Count
    call: str | None = None
    call_ns: Count | None = None
    object: str | None = None
    stack: list[Frame] = []
    stack_cut: bool = False


@dataclass
class WorstStalls:
    """A stall in progress is in each interval that it spans. The latest word on it stands."""

    _by_start: dict[tuple[int, int], StallRecord] = field(default_factory=dict)
    _latest: list[StallRecord] = field(default_factory=list)

    def add(self, stalls: list[StallRecord]) -> None:
        self._latest = stalls
        self._by_start.update({(stall.tid, stall.start_ns): stall for stall in stalls})
        if len(self._by_start) > 2 * MAX_STALLS:
            self._by_start = {(stall.tid, stall.start_ns): stall for stall in self.worst_first()}

    def follow(self, stalls: list[StallRecord], began_before_ns: int) -> None:
        """Takes from an interval after the summed ones how their stalls ended."""
        self.add([stall for stall in stalls if stall.start_ns < began_before_ns])

    def worst_first(self) -> list[StallRecord]:
        stalls = filter(self._stands, self._by_start.values())
        return sorted(stalls, key=lambda stall: -stall.duration_ns)[:MAX_STALLS]

    def _stands(self, stall: StallRecord) -> bool:
        abandoned = stall.ongoing and stall not in self._latest
        return not abandoned or stall.duration_ns >= ABANDONED_STALL_NS
