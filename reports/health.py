"""The health of the recorded loops: their figures, listeners, stalls and findings."""

from dataclasses import dataclass

from loopprof.collectors.histogram import Histogram
from loopprof.collectors.loop_totals import ListenerTotals
from loopprof.collectors.profile import Profile, Source
from loopprof.reports.findings import diagnose
from loopprof.reports.findings.scene import Scene
from loopprof.reports.loop_model import Finding, Listener, Loop, Stall
from loopprof.reports.loops import LoopThreads, figures_of, loops_from_calls, loops_in
from loopprof.reports.stalls import stalls_of


@dataclass
class Health:
    loops: list[Loop]
    # None where a recording could not see them.
    listeners: list[Listener] | None
    stalls: list[Stall] | None
    findings: list[Finding]


def _listener(totals: ListenerTotals, source: Source, loops: list[LoopThreads]) -> Listener:
    accepted = totals.wait_buckets.total()
    # A ring accepts with no call that we could count.
    has_ring = any(loop.mechanism == "io_uring" and loop.pid in totals.pids for loop in loops)
    waits = Histogram()
    waits.add(totals.wait_buckets, source.header.histogram_bits)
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
    scenes = [_scene(source) for source in profile.sources]
    listeners = [listener for scene in scenes for listener in scene.listeners.values()]
    stalls = [stall for scene in scenes for stall in scene.stalls]
    return Health(
        loops=[loop for scene in scenes for loop in _loops(scene)],
        listeners=listeners if all(s.listeners is not None for s in profile.sources) else None,
        stalls=sorted(stalls, key=lambda s: -s.duration_ns) if profile.measures("loops") else None,
        findings=diagnose(scenes),
    )
