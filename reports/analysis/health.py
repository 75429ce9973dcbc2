"""The health of the recorded loops: their figures, listeners, stalls and findings."""

from dataclasses import dataclass

from loopprof.collectors.model.listeners import Listeners, ListenerSums, Peaks
from loopprof.collectors.model.profile import Profile, Source
from loopprof.reports.analysis.findings import diagnose
from loopprof.reports.analysis.findings.scene import Scene
from loopprof.reports.analysis.loops import (
    LoopThreads,
    accepts_are_seen,
    loop_figures,
    loops_in,
)
from loopprof.reports.analysis.stalls import stalls_of
from loopprof.reports.loop_model import Finding, Listener, Located, Loop, Stall


@dataclass
class Health:
    loops: list[Loop]
    # None if no recording could see them.
    listeners: list[Listener] | None
    stalls: list[Stall] | None
    findings: list[Finding]


def _listener(
    sums: ListenerSums, queue: Peaks, source: Source, loops: list[LoopThreads]
) -> Listener:
    waits = source.histogram(sums.accept_waits)
    return Listener(
        address=sums.address,
        pids=sorted(set(sums.pids)),
        backlog=sums.backlog,
        queue_max=sums.queue_max,
        queue_timeline=queue.values,
        drops=sums.dropped,
        drops_by_cause=dict(sums.drops),
        accepted=sums.accepted if accepts_are_seen(sums, loops) else None,
        accept_wait_p50_ns=waits.percentile_ns(50),
        accept_wait_p99_ns=waits.percentile_ns(99),
    )


def _scene(source: Source) -> Scene:
    loops = loops_in(source)
    watched = source.listeners or Listeners()
    listeners = {
        inode: _listener(sums, watched.queues[inode], source, loops)
        for inode, sums in watched.sums.items()
    }
    return Scene(source, loops, listeners, stalls_of(loops))


def health_of(profile: Profile) -> Health:
    loops, stalls, findings = [], [], []
    listeners: list[Listener] = []
    for index, source in enumerate(profile.sources):
        scene = _scene(source)
        own_loops, own_findings = loop_figures(source, scene.loops), diagnose(scene)
        located: list[Located] = [
            *own_loops,
            *scene.listeners.values(),
            *scene.stalls,
            *own_findings,
        ]
        for item in located:
            item.host, item.source = source.header.host.name, index
        loops += own_loops
        listeners += scene.listeners.values()
        stalls += scene.stalls
        findings += own_findings
    saw_listeners = any(source.listeners is not None for source in profile.sources)
    saw_stalls = any("loops" in source.header.measures for source in profile.sources)
    return Health(
        loops=loops,
        listeners=listeners if saw_listeners else None,
        stalls=sorted(stalls, key=lambda stall: -stall.duration_ns) if saw_stalls else None,
        findings=sorted(findings, key=lambda finding: finding.severity != "critical"),
    )
