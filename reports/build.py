"""Makes a Report from a Profile."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Literal

from loopprof.collectors.errors import LoopprofError
from loopprof.collectors.profile import Profile, Source, Thread
from loopprof.reports import flat
from loopprof.reports.model import REPORT_FORMAT, Group, Origin, Report, UnfinishedCall

Grouping = Literal["process", "thread"]


def _origin(source: Source) -> Origin:
    header = source.header
    return Origin(
        host=header.host.name,
        kernel=header.host.kernel,
        tracer=header.tracer,
        started_at=source.clock_time(source.first_start_ns or header.start_ns),
        target=header.target,
        traced_calls=header.traced_calls,
    )


def _members(profile: Profile, by: Grouping) -> Iterator[list[Thread]]:
    for source in profile.sources:
        if by == "thread":
            yield from ([thread] for thread in source.threads.values())
        else:
            processes: defaultdict[int | None, list[Thread]] = defaultdict(list)
            for thread in source.threads.values():
                processes[thread.pid].append(thread)
            yield from processes.values()


def _groups(profile: Profile, by: Grouping) -> list[Group]:
    if not profile.measures("threads"):
        raise LoopprofError("this recording does not tell threads apart. Leave out --by.")
    groups = []
    for threads in _members(profile, by):
        leader = min(threads, key=lambda thread: thread.tid != thread.pid)
        syscalls = flat.syscalls_of(profile, threads, histograms={})
        groups.append(
            Group(
                pid=leader.pid,
                tid=leader.tid if by == "thread" else None,
                name=leader.name,
                cpu=flat.cpu_of(profile, threads, syscalls),
                syscalls=syscalls,
            )
        )
    return sorted(groups, key=lambda group: -(group.cpu.total_ns or 0))


def _unfinished_calls(profile: Profile) -> list[UnfinishedCall]:
    calls = [
        UnfinishedCall(
            pid=thread.pid,
            tid=thread.tid,
            name=thread.name,
            call=inside.call,
            role=profile.role_of(inside.call),
            duration_ns=inside.for_ns,
            before_start=inside.before_start,
        )
        for source in profile.sources
        for thread, inside in source.unfinished
    ]
    return sorted(calls, key=lambda call: -call.duration_ns)


def build_report(profile: Profile, by: Grouping | None = None) -> Report:
    threads = profile.threads()
    syscalls = flat.syscalls_of(profile, threads, flat.histograms_of(profile))
    duration_ns = sum(source.duration_ns for source in profile.sources)
    covered_ns = sum(source.covered_ns for source in profile.sources)
    return Report(
        format=REPORT_FORMAT,
        duration_ns=duration_ns,
        complete=all(source.complete for source in profile.sources),
        observed_fraction=covered_ns / duration_ns if duration_ns else 0.0,
        lost=dict(sum((source.lost for source in profile.sources), Counter[str]())),
        warnings=profile.warnings,
        sources=[_origin(source) for source in profile.sources],
        cpu=flat.cpu_of(profile, threads, syscalls),
        syscalls=syscalls,
        roles=flat.roles_of(syscalls),
        unfinished_calls=_unfinished_calls(profile),
        groups=_groups(profile, by) if by else None,
    )
