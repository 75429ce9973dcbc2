"""The flat profile of each host, process or thread."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from loopprof.collectors.errors import LoopprofError
from loopprof.collectors.model.profile import Profile
from loopprof.collectors.model.threads import Thread
from loopprof.reports.analysis import flat
from loopprof.reports.analysis.correction import Corrector
from loopprof.reports.analysis.origins import labels_of
from loopprof.reports.model import Group

Grouping = Literal["host", "process", "thread"]


def _by_host(corrector: Corrector) -> Iterator[Group]:
    sources = corrector.profile.sources
    indexes_of: defaultdict[str, list[int]] = defaultdict(list)
    for index, label in enumerate(labels_of(sources)):
        indexes_of[sources[index].header.host.name or label].append(index)
    for name, indexes in indexes_of.items():
        own = Profile([sources[index] for index in indexes])
        cpu, syscalls = corrector.figures_of(own.threads(), flat.histograms_of(own))
        host = own.sources[0].header.host.name
        yield Group(
            host=host, source=indexes[0], pid=None, tid=None, name=name, cpu=cpu, syscalls=syscalls
        )


def _by_process_or_thread(corrector: Corrector, by: Grouping) -> Iterator[Group]:
    if not any("threads" in source.header.measures for source in corrector.profile.sources):
        raise LoopprofError("this recording does not tell threads apart. Leave out --by.")
    for index, source in enumerate(corrector.profile.sources):
        members: defaultdict[object, list[Thread]] = defaultdict(list)
        for key, thread in source.threads.items():
            members[key if by == "thread" else thread.pid].append(thread)
        for threads in members.values():
            leader = min(threads, key=lambda thread: thread.tid != thread.pid)
            cpu, syscalls = corrector.figures_of(threads, histograms={})
            yield Group(
                host=source.header.host.name,
                source=index,
                pid=leader.pid,
                tid=leader.tid if by == "thread" else None,
                name=leader.name,
                cpu=cpu,
                syscalls=syscalls,
            )


def groups_of(corrector: Corrector, by: Grouping) -> list[Group]:
    """Costliest first."""
    groups = _by_host(corrector) if by == "host" else _by_process_or_thread(corrector, by)
    return sorted(groups, key=lambda group: -(group.cpu.total_ns or 0))
