"""Keeps a tracer on the selected server, through its restarts."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Protocol

from loopprof.collectors.budget.session import check_budget
from loopprof.collectors.errors import LoopprofError, NoMatch, UsageError
from loopprof.collectors.model.lines import Record
from loopprof.collectors.model.records import Footer, Header, Interval
from loopprof.collectors.recorder import Recorder
from loopprof.collectors.targets.selection import Match, Selection
from loopprof.collectors.targets.succession import Succession
from loopprof.collectors.tracers.choice import choose_tracer, likeliest_tracer
from loopprof.collectors.tracers.interface import TraceSpec

# A restart is usually quick. After that, searches are spaced out: each reads much of /proc.
_PAUSE_STEP_S = 0.1
_MOST_PAUSE_STEPS = 20


class Sink(Protocol):
    def begin_recording(self) -> None:
        """Before each attempt to attach. A LoopprofError ends the run."""

    def add(self, record: Record, warnings: Sequence[str], cgroup: str | None) -> None:
        """`cgroup` is the folder that the recording follows."""

    def end_recording(self) -> None: ...


class Follower:
    def __init__(
        self,
        selection: Selection,
        tracer_name: str | None,
        template: TraceSpec,
        say: Callable[[str], None],
    ) -> None:
        """Refuses now what would fail once the target turns up, perhaps hours later.

        `template` says how to trace. Its target is filled in at each attach.
        """
        self._selection = selection
        self._tracer_name = tracer_name
        self._template = template
        self._say = say
        self._recorder: Recorder | None = None
        self._stopped = False
        by_cgroup = selection.cgroup or selection.container
        self._recorder_for(Match(cgroup="/") if by_cgroup else Match((os.getpid(),)))
        if (budget := template.budget) is not None:
            check_budget(budget, choose_tracer(tracer_name) if tracer_name else likeliest_tracer())
        self._match: Match | None = None
        try:
            self._match = selection.resolve()
        except NoMatch:
            if not selection.finds_restarts:
                raise

    def run(self, sink: Sink) -> None:
        """Returns after `stop`, or when a target that was given by pid exits."""
        match = self._match
        if not match:
            self._check_tracer()
        while not self._stopped and (match := match or self._await_target()):
            self._trace(match, sink)
            if not self._selection.finds_restarts:
                return
            match = None

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._stopped = True
        if self._recorder:
            self._recorder.stop()

    def _recorder_for(self, match: Match) -> Recorder:
        spec = replace(self._template, pids=match.pids, cgroup=match.cgroup)
        return Recorder(spec, tracer_name=self._tracer_name)

    def _check_tracer(self) -> None:
        try:
            tracer = choose_tracer(self._tracer_name)
            if self._tracer_name:
                tracer.check()
        except LoopprofError:
            if not self._stopped:
                raise

    def _await_target(self) -> Match | None:
        """Several matches are waited out too: an old server and a new one may overlap."""
        kinds_told: set[type] = set()
        steps = 1
        while True:
            for _ in range(steps):
                time.sleep(_PAUSE_STEP_S)
                if self._stopped:
                    return None
            steps = min(steps + 1, _MOST_PAUSE_STEPS)
            try:
                return self._selection.resolve()
            except LoopprofError as error:
                if type(error) not in kinds_told:
                    kinds_told.add(type(error))
                    self._say(f"waiting for {self._selection}: {error}")

    def _trace(self, match: Match, sink: Sink) -> None:
        sink.begin_recording()
        succession = Succession(self._selection, match)

        try:
            self._recorder = recorder = self._recorder_for(match)
            if self._stopped:
                return
            with closing(recorder.records()) as records:
                for record in records:
                    sink.add(record, recorder.warnings, match.cgroup)
                    if isinstance(record, Header):
                        self._announce(record, recorder, match)
                    elif isinstance(record, Footer) and record.reason == "target-exited":
                        self._say("the target has exited")
                    elif isinstance(record, Interval) and succession.has_successor():
                        recorder.stop()
        except LoopprofError as error:
            if not self._stopped and (isinstance(error, UsageError) or not self._is_gone(match)):
                raise
        finally:
            sink.end_recording()

    def _is_gone(self, match: Match) -> bool:
        """Then the fault was not the tracer's: the server died as we attached."""
        with suppress(LoopprofError):
            return self._selection.resolve() != match
        return self._selection.finds_restarts

    def _announce(self, header: Header, recorder: Recorder, match: Match) -> None:
        for warning in recorder.warnings:
            self._say(f"loopprof: warning: {warning}")
        names = ", ".join(f"{each.name} (pid {each.pid})" for each in header.target.processes)
        self._say(f"attached to {match.cgroup or names} with {header.tracer}")
