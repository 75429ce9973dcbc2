"""What one thread does for an event loop. docs/format.md says what each figure counts."""

from typing import Annotated

from msgspec import field

from loopprof.collectors.model.sums import (
    LATEST,
    PART,
    Buckets,
    Count,
    Exact,
    Peak,
    Summable,
    Time,
    Work,
)


class LoopCounts(Summable, omit_defaults=True):
    iterations: Work = 0
    events: Work = 0
    empty_wakes: Work = 0
    timed_out_wakes: Work = 0
    scanned: Work = 0
    busy_ns: Time = 0
    wait_ns: Time = 0
    futile_ns: Time = 0
    futile_iterations: Work = 0
    run_delay_ns: Time = 0
    adds: Work = 0
    deletes: Work = 0
    modifies: Work = 0
    eagain: Work = 0
    accept_phases: Work = 0
    accepted: Work = 0
    accept_misses: Work = 0
    replies: Work = 0
    small_sends: Work = 0
    stalls: Exact = 0
    socket_reads: Work = 0
    file_reads: Work = 0
    other_reads: Work = 0
    socket_writes: Work = 0
    file_writes: Work = 0
    other_writes: Work = 0
    file_ns: Time = 0


class LoopSums(Summable, omit_defaults=True):
    mechanism: Annotated[str, LATEST]
    fd: Annotated[Count | None, LATEST] = None
    # The inode of the socket that it last accepted on.
    listener: Annotated[Count | None, LATEST] = None
    counts: Annotated[LoopCounts, PART] = field(default_factory=LoopCounts)
    busy_max_ns: Peak = 0
    busy: Buckets = []
