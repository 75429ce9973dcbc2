"""A listener whose queue is full, and drops connection attempts."""

from collections.abc import Iterator

from loopprof.collectors.words import count, duration, plural
from loopprof.reports.analysis.findings.rule import Fault, Rule
from loopprof.reports.analysis.findings.scene import Scene


def _find(scene: Scene) -> Iterator[Fault]:
    for listener in scene.listeners.values():
        # A listener also drops stray packets, and those show no full queue.
        drops = listener.drops
        if listener.queue_max <= listener.backlog:
            drops -= listener.drops_by_cause.get("unknown", 0)
        if not drops:
            continue
        waited = listener.accept_wait_p99_ns
        yield Fault(
            pid=min(listener.pids, default=None),
            summary=f"The queue of {listener.address}, with a backlog of "
            f"{count(listener.backlog)}, was full and dropped {plural(drops, 'connection attempt')}"
            ". Each costs its client a second or more."
            + (f" Those accepted waited up to {duration(waited)} (p99)." if waited else ""),
            evidence={"address": listener.address, "drops": drops, "backlog": listener.backlog},
            advice="Accept more often or more at a time, and raise the backlog and "
            "net.core.somaxconn.",
        )


RULE = Rule("listen-overflow", _find, needs=("listeners",))
