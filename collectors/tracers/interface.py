"""What every tracer offers to the recorder."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from loopprof.collectors.errors import UsageError
from loopprof.collectors.model.lines import Record


def check_seconds(flag: str, seconds: float | None) -> None:
    if seconds is not None and not 0.001 <= seconds <= 1e9:
        raise UsageError(f"{flag} takes a number of seconds, 0.001 or more, not {seconds:g}.")


@dataclass(frozen=True)
class TraceSpec:
    """What to trace, and for how long."""

    pids: tuple[int, ...] = ()
    children: bool = True
    # The one pid is parked in a read of ours; its next call is the command's execve.
    launched: bool = False
    duration_s: float | None = None
    interval_s: float = 1.0
    # The share of the target's CPU that tracing may cost. The recorder sees to it.
    budget: float | None = None
    # In place of pids, a folder under the cgroup2 mount. The recording outlasts its processes.
    cgroup: str | None = None


class Session(Protocol):
    """A running tracer. It must end by itself if this process is killed."""

    def records(self) -> Iterator[Record]:
        """Yields those of a profile, the header once no call can be missed.

        Ends after the footer: at the spec's duration, when the last traced process exits, or
        after `stop`. Raises LoopprofError if the tracer fails.
        """

    def stop(self) -> None:
        """Asks for the last interval and the footer. Safe in a signal handler, and twice."""

    def close(self) -> None:
        """Ends the tracer if it still runs, and waits for it."""


class Tracer(Protocol):
    name: str

    def check(self) -> None:
        """Raises LoopprofError, with the cause and the fix, unless the tracer works here."""

    def start(self, spec: TraceSpec) -> Session: ...
