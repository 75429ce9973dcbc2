"""Makes a Report from a Profile."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Literal

from loopprof.collectors.errors import LoopprofError
from loopprof.collectors.profile import Profile, Source, Thread
from loopprof.reports import flat
from loopprof.reports.correction import Corrector
from loopprof.reports.health import health_of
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


def _groups(corrector: Corrector, by: Grouping) -> list[Group]:
    profile = corrector.profile
    if not profile.measures("threads"):
        raise LoopprofError("this recording does not tell threads apart. Leave out --by.")
    groups = []
    for threads in _members(profile, by):
        leader = min(threads, key=lambda thread: thread.tid != thread.pid)
        cpu, syscalls = corrector.figures_of(threads, histograms={})
        groups.append(
            Group(
                pid=leader.pid,
                tid=leader.tid if by == "thread" else None,
                name=leader.name,
                cpu=cpu,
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


def build_report(profile: Profile, by: Grouping | None = None, raw: bool = False) -> Report:
    corrector = Corrector(profile, raw)
    scaled = corrector.profile
    cpu, syscalls = corrector.figures_of(scaled.threads(), flat.histograms_of(scaled))
    duration_ns = sum(source.duration_ns for source in profile.sources)
    covered_ns = sum(source.covered_ns for source in profile.sources)
    health = health_of(profile)
    return Report(
        format=REPORT_FORMAT,
        duration_ns=duration_ns,
        complete=all(source.complete for source in profile.sources),
        observed_fraction=covered_ns / duration_ns if duration_ns else 0.0,
        lost=dict(sum((source.lost for source in profile.sources), Counter[str]())),
        warnings=profile.warnings,
        sources=[_origin(source) for source in profile.sources],
        cpu=cpu,
        syscalls=syscalls,
        roles=flat.roles_of(syscalls),
        unfinished_calls=_unfinished_calls(profile),
        loops=health.loops,
        listeners=health.listeners,
        stalls=health.stalls,
        findings=health.findings,
        correction=corrector.correction(),
        sampling=corrector.sampling(),
        groups=_groups(corrector, by) if by else None,
    )
