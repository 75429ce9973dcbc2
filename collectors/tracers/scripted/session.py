"""Runs a script tracer, and turns what it prints into records."""

import hashlib
import logging
import math
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import ClassVar, Protocol

from loopprof.collectors.errors import LoopprofError
from loopprof.collectors.model.lines import Record
from loopprof.collectors.model.records import Footer, Header, Target
from loopprof.collectors.tracers.host import this_host, this_system
from loopprof.collectors.tracers.interface import TraceSpec
from loopprof.collectors.tracers.scripted.family import Family
from loopprof.collectors.tracers.scripted.folding import IntervalMaker
from loopprof.collectors.tracers.scripted.hung import find_hung_threads
from loopprof.collectors.tracers.scripted.process import ScriptProcess
from loopprof.collectors.tracers.scripted.scratch import ScratchFolder
from loopprof.collectors.tracers.scripted.totals import (
    UNEXPECTED_LINE,
    Event,
    Heartbeat,
    NewProcess,
    RunningTotals,
    Start,
    Stray,
    TotalsParser,
    losses_told,
)

_MAX_HUNG_THREADS = 256
# Time for the news of a fork to get here from another CPU.
_EXIT_GRACE_NS = 50_000_000
_DEADLINE_SLACK_S = 2


class Script(Protocol):
    """What a session needs of its tracer. tracer.py explains each."""

    name: str
    needs_tracefs: ClassVar[bool]
    fixes: ClassVar[list[tuple[str, str]]]

    def source(self) -> Path: ...

    def command(self, spec: TraceSpec, pids: list[int], scratch: Path) -> list[str]: ...


class ScriptSession:
    """The script's heartbeat, 100 times a second, is the clock that ends the recording."""

    def __init__(self, tracer: Script, spec: TraceSpec) -> None:
        self._tracer = tracer
        self._spec = spec
        self._family = Family(spec.pids, spec.children)
        self._reason: str | None = None
        self._clock_offset_ns = math.inf
        self._all_dead_at_ns: int | None = None
        self._has_warned = False
        self._scratch = ScratchFolder()
        try:
            pids = self._family.pids() or list(spec.pids)
            command = tracer.command(spec, pids, self._scratch.path)
            tracefs = tracer.needs_tracefs and this_system() == "linux"
            self._process = ScriptProcess(tracer.name, command, tracefs, tracer.fixes)
        except BaseException:
            self._scratch.remove()
            raise

    def stop(self) -> None:
        self._stop("stopped")

    def close(self) -> None:
        self._process.close()
        self._scratch.remove()

    def _stop(self, reason: str) -> None:
        if not self._reason:
            self._reason = reason
            self._process.end_after(0)

    def _set_deadline(self) -> None:
        """Ends the tracer even if we are suspended, or stuck in a write, when the time is up."""
        if self._spec.duration_s is not None:
            self._process.end_after(math.ceil(self._spec.duration_s) + _DEADLINE_SLACK_S)
            if self._reason:
                self._process.end_after(0)

    def _events(self) -> Iterator[Event]:
        parser = TotalsParser(f"the output of {self._tracer.name}")
        for line in self._process.lines():
            # A tracer that is killed may leave half a line.
            if line.endswith(b"\n") and (event := parser.feed(line.decode(errors="replace"))):
                yield event

    def records(self) -> Iterator[Record]:
        events = self._events()
        start = self._await_start(events)
        self._set_deadline()
        self._scratch.remove()
        self._family.find_descendants()
        hung = find_hung_threads([] if self._spec.launched else self._family.pids())
        maker = IntervalMaker(start, list(islice(hung, _MAX_HUNG_THREADS)))
        yield self._header(maker)

        for event in events:
            match event:
                case Heartbeat():
                    self._stop_if_due(event, start)
                case NewProcess(pid):
                    self._family.add(pid)
                    self._all_dead_at_ns = None
                case Stray():
                    self._count_stray(event, maker)
                case RunningTotals():
                    self._family.forget_dead()
                    maker.lost += losses_told(self._process.new_messages())
                    yield maker.fold(event)
                    if event.final:
                        yield Footer(self._reason or "stopped")
                        return
        raise LoopprofError(
            f"{self._tracer.name} ended before its last totals. Record again, and if it recurs, "
            "run `loopprof doctor` to find another tracer."
        )

    def _await_start(self, events: Iterator[Event]) -> Start:
        preamble = self._process.preamble
        try:
            for event in events:
                if isinstance(event, Start):
                    return event
                if isinstance(event, Stray):
                    preamble.append(event.text)
        except LoopprofError:
            if not self._reason:
                raise
        if self._reason:
            raise LoopprofError(f"stopped before {self._tracer.name} had attached.")
        printed = f"printing {preamble[-1][:200]!r}" if preamble else "printing nothing"
        raise LoopprofError(
            f"{self._tracer.name} ended without attaching, {printed}. Check that the "
            f"{self._tracer.name} on PATH is the real tracer, or choose another with --tracer."
        )

    def _header(self, maker: IntervalMaker) -> Header:
        spec = self._spec
        target = Target(
            processes=self._family.roots, children=spec.children, launched=spec.launched
        )
        digest = hashlib.sha256(self._tracer.source().read_bytes()).hexdigest()[:16]
        return maker.header(this_host(), target, digest)

    def _stop_if_due(self, heartbeat: Heartbeat, start: Start) -> None:
        duration_s = self._spec.duration_s
        if duration_s is not None and heartbeat.at_ns - start.at_ns >= duration_s * 1e9:
            self._stop("duration")

        # The pipe may yet hold news of an orphan, so wait for a heartbeat later than the deaths.
        now_ns = time.monotonic_ns()
        self._clock_offset_ns = min(self._clock_offset_ns, now_ns - heartbeat.at_ns)
        if heartbeat.new_threads_alive > 0 or self._family.is_alive():
            self._all_dead_at_ns = None
        elif self._all_dead_at_ns is None:
            self._all_dead_at_ns = now_ns
        elif heartbeat.at_ns + self._clock_offset_ns > self._all_dead_at_ns + _EXIT_GRACE_NS:
            self._stop("target-exited")

    def _count_stray(self, stray: Stray, maker: IntervalMaker) -> None:
        maker.lost += losses_told(stray.text) or UNEXPECTED_LINE
        if not self._has_warned:
            self._has_warned = True
            logging.getLogger("loopprof").warning(
                "%s printed %r, so figures may be missing. Try a longer -i, or another --tracer.",
                self._tracer.name,
                stray.text[:200],
            )
