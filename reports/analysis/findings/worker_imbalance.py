"""One worker that takes most of the connections while the others idle."""

from collections.abc import Iterator

from loopprof.collectors.words import percent
from loopprof.reports.analysis.findings.rule import Fault, Rule, without_a_visible_loop
from loopprof.reports.analysis.findings.scene import LEAST_CONNECTIONS, Scene
from loopprof.reports.analysis.loops import LoopThreads

IMBALANCE_CONNECTION_SHARE = 0.8
IMBALANCE_UTILIZATION = 0.5
IMBALANCE_FACTOR = 3


def _fellow_workers(scene: Scene, worker: LoopThreads) -> list[LoopThreads]:
    """The other loops that take, or could take, connections for the same address."""
    own = scene.listeners.get(worker.listener or 0)
    if not own:
        return []
    same = {inode: each for inode, each in scene.listeners.items() if each.address == own.address}
    other_pids = {pid for listener in same.values() for pid in listener.pids} - {worker.pid}
    return [
        loop
        for loop in scene.loops
        if loop is not worker
        and (loop.mechanism, loop.handed_around) == (worker.mechanism, False)
        and (loop.listener in same or (loop.pid in other_pids and loop.tids == [loop.pid]))
    ]


def _find(scene: Scene) -> Iterator[Fault]:
    for worker in scene.loops:
        utilization, taken = worker.utilization or 0, worker.counts.accepted
        if utilization < IMBALANCE_UTILIZATION or taken < LEAST_CONNECTIONS:
            continue
        if not (others := _fellow_workers(scene, worker)):
            continue
        share = taken / (taken + sum(loop.counts.accepted for loop in others))
        usual = sum(loop.utilization or 0 for loop in others) / len(others)
        if share >= IMBALANCE_CONNECTION_SHARE and utilization >= IMBALANCE_FACTOR * usual:
            yield Fault(
                pid=worker.pid,
                subject=worker.key,
                harm_ns=worker.queued_ns,
                summary=f"{worker.label}, one of {len(others) + 1} workers, took {percent(share)}% "
                f"of the connections and is {percent(utilization)}% busy. The others average "
                f"{percent(usual)}%, so its clients queue while they idle.",
                evidence={
                    "connection_share": share,
                    "utilization": utilization,
                    "others_utilization": usual,
                },
                advice="Give each worker its own listener with SO_REUSEPORT, or accept fewer "
                "connections at a time.",
            )


RULE = Rule(
    "worker-imbalance",
    _find,
    needs=("loops", "listeners"),
    doubt=without_a_visible_loop,
    explains=("loop-saturated",),
)
