"""The health of the recorded loops: their figures, listeners, stalls and findings."""

from dataclasses import dataclass

from loopprof.collectors.model.loop_totals import ListenerTotals
from loopprof.collectors.model.profile import Profile, Source
from loopprof.reports.analysis.findings import diagnose
from loopprof.reports.analysis.findings.scene import Scene
from loopprof.reports.analysis.loops import LoopThreads, figures_of, loops_from_calls, loops_in
from loopprof.reports.analysis.stalls import stalls_of
from loopprof.reports.loop_model import Finding, Listener, Located, Loop, Stall


@dataclass
class Health:
    loops: list[Loop]
    # None if no recording could see them.
    listeners: list[Listener] | None
    stalls: list[Stall] | None
    findings: list[Finding]


def _listener(totals: ListenerTotals, source: Source, loops: list[LoopThreads]) -> Listener:
    accepted = totals.accepted
    # A ring accepts with no call that we could count.
    has_ring = any(loop.mechanism == "io_uring" and loop.pid in totals.pids for loop in loops)
    waits = source.histogram(totals.wait_buckets)
    return Listener(
        address=totals.address,
        pids=sorted(totals.pids),
        backlog=totals.backlog,
        queue_max=max(totals.queue.values),
        queue_timeline=totals.queue.values,
        drops=totals.drops.total(),
        drops_by_cause=dict(totals.drops),
        accepted=None if has_ring and not accepted else accepted,
        accept_wait_p50_ns=waits.percentile_ns(50),
        accept_wait_p99_ns=waits.percentile_ns(99),
    )


def _scene(source: Source) -> Scene:
    loops = loops_in(source)
    watched = source.listeners or {}
    listeners = {inode: _listener(totals, source, loops) for inode, totals in watched.items()}
    return Scene(source, loops, listeners, stalls_of(loops))


def _loops(scene: Scene) -> list[Loop]:
    if "loops" in scene.source.header.measures:
        return [figures_of(loop) for loop in scene.loops]
    return list(loops_from_calls(scene.source))


def health_of(profile: Profile) -> Health:
    loops, stalls, findings = [], [], []
    listeners: list[Listener] = []
    for index, source in enumerate(profile.sources):
        scene = _scene(source)
        own_loops, own_findings = _loops(scene), diagnose(scene)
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
