"""I/O signals that the kernel dropped because their queue was full."""

from collections.abc import Iterator

from loopprof.collectors.words import count
from loopprof.reports.analysis.findings.rule import Fault, Rule
from loopprof.reports.analysis.findings.scene import Scene


def _find(scene: Scene) -> Iterator[Fault]:
    for thread in scene.source.threads.values():
        if thread.signal_overflows:
            yield Fault(
                pid=thread.pid,
                subject=thread.key,
                is_felt=True,
                summary=f"The signal queue of {thread.name} (pid {thread.pid}) overflowed, and "
                f"SIGIO replaced {count(thread.signal_overflows)} of its I/O signals. Those "
                "clients hang until it polls every descriptor.",
                evidence={"dropped_signals": thread.signal_overflows},
                advice="Raise RLIMIT_SIGPENDING (ulimit -i), or use epoll, which cannot overflow.",
            )


RULE = Rule("signal-overflow", _find, needs=("loops",))
