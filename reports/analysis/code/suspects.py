"""Takes a finding from the threads that it is about to the function that it is about."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from loopprof.collectors.model.samples import ON_CPU, Doing, Samples
from loopprof.collectors.model.stacks import StackTable
from loopprof.reports.analysis.code.blame import Blame, blame
from loopprof.reports.analysis.code.ownership import owners_of

_LEAST_RUNNING_SAMPLES = 10


@dataclass(frozen=True)
class Suspects:
    """The samples that show a fault."""

    tids: Collection[int | None]
    # What the fault consists of, as in "of its CPU".
    time_words: str
    doings: tuple[Doing, ...] = ON_CPU
    # None for any, and for time outside calls.
    calls: Collection[str | None] | None = None


def blame_among(
    suspects: Suspects, samples: Samples, table: StackTable
) -> tuple[Blame, int] | None:
    """With the number of samples. None unless there is a culprit."""
    stacks_ns, counts = Counter[int](), Counter[int]()
    tids = set(suspects.tids)
    for (doing, call, _, tid, user_id, _), (count, ns) in samples.tallies.items():
        is_in_call = suspects.calls is None or call in suspects.calls
        if tid in tids and doing in suspects.doings and is_in_call:
            stacks_ns[user_id] += ns
            counts[user_id] += count
    ids = list(stacks_ns)
    if Doing.HELD in suspects.doings:
        # Most threads of a hung process are only parked, in the runtime's code.
        best = {id: max(owners_of(table[id]), default=0) for id in ids}
        ids = [id for id in ids if best[id] == max(best.values())]
    count = sum(counts[id] for id in ids)
    found = blame((table[id], stacks_ns[id]) for id in ids)
    is_too_few = suspects.doings == ON_CPU and count < _LEAST_RUNNING_SAMPLES
    return (found, count) if found and found.culprit and not is_too_few else None
