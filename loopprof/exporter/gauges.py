"""The gauges that describe the recent past: findings, utilization and accept queues."""

from loopprof.collectors.model.profile import Profile
from loopprof.exporter import catalog
from loopprof.exporter.ledger import Ledger
from loopprof.exporter.loop_counters import loop_labels
from loopprof.reports.analysis.findings import RULES
from loopprof.reports.analysis.findings.scene import Scene
from loopprof.reports.analysis.health import Health, health_of
from loopprof.reports.analysis.loops import LoopThreads
from loopprof.reports.loop_model import Loop

# A child that polled once on its way out must not pass for the busiest loop.
_LEAST_SHARE_WATCHED = 0.25


def set_recent_gauges(ledger: Ledger, recent: Profile) -> None:
    (source,) = recent.sources
    scene, health = Scene(source), health_of(recent)
    _set_findings(ledger, scene, health)
    for loop in _timed_loops(scene, health):
        ledger.raise_to(catalog.LOOP_UTILIZATION, loop.utilization, *loop_labels(loop))
    for listener in health.listeners or []:
        ledger.raise_to(catalog.LISTENER_QUEUE, listener.queue_max, listener.address)
        ledger.raise_to(catalog.LISTENER_BACKLOG, listener.backlog, listener.address)


def _set_findings(ledger: Ledger, scene: Scene, health: Health) -> None:
    """A 0 says that the fault was looked for, and was not there."""
    (checks,) = health.checks
    statuses = {check.id: check.status for check in checks}
    # One consequence may stand under several causes.
    folded = {(each.id, each.summary) for cause in health.findings for each in cause.consequences}
    for finding in health.findings:
        ledger.add(catalog.FINDINGS, 1, finding.id, finding.severity)
    for rule in RULES:
        if consequences := sum(name == rule.id for name, _ in folded):
            # A report does not say how grave a consequence is, so no severity may read 0.
            ledger.add(catalog.FINDINGS, consequences, rule.id, rule.severities[0])
        elif statuses[rule.id] == "passed" or (
            statuses[rule.id] == "fired" and not rule.why_skipped(scene)
        ):
            for severity in rule.severities:
                ledger.add(catalog.FINDINGS, 0, rule.id, severity)


def _timed_loops(scene: Scene, health: Health) -> list[Loop] | list[LoopThreads]:
    """Leaves out helper threads, whose time away from a wait is not work."""
    if not scene.source.measures("loops"):
        return [
            loop
            for loop in health.loops
            if loop.mechanism in ("epoll", "kqueue") or loop.tids == [loop.pid]
        ]
    least_ns = _LEAST_SHARE_WATCHED * scene.source.covered_ns
    return [loop for loop in scene.loops if loop.elapsed_ns >= least_ns and loop.can_stall]
