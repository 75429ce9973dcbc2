"""Runs one tracer on one target, and saves and sums what it prints."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import msgspec

from loopprof.collectors.budget import BudgetSession
from loopprof.collectors.calibration_store import embedding, load_stored
from loopprof.collectors.errors import LoopprofError, UsageError
from loopprof.collectors.launch import ParkedCommand
from loopprof.collectors.output import OutputFile
from loopprof.collectors.profile import Profile
from loopprof.collectors.reader import ProfileParser
from loopprof.collectors.records import Header, Process, Record
from loopprof.collectors.target import check_pid
from loopprof.collectors.tracer import Request, Session
from loopprof.collectors.tracers import choose_tracer


def _check(request: Request, command: Sequence[str]) -> None:
    if bool(request.pids) == bool(command):
        raise UsageError("give either -p PID or -- COMMAND.")
    for flag, seconds in ("-d", request.duration_s), ("-i", request.interval_s):
        if seconds is not None and not 0.001 <= seconds <= 1e9:
            raise UsageError(f"{flag} takes a number of seconds, 0.001 or more, not {seconds:g}.")
    for pid in request.pids:
        check_pid(pid)


class Recorder:
    """One recording. `profile` grows as it runs."""

    def __init__(
        self, request: Request, command: Sequence[str] = (), tracer_name: str | None = None
    ) -> None:
        _check(request, command)
        self.profile = Profile()
        self.exit_status: int | None = None
        self._request = request
        self._command = command
        self._tracer = choose_tracer(tracer_name)
        self._calibration = load_stored(self._tracer.name, self.profile.warnings)
        self._session: Session | None = None
        self._stopped = False

    def run(self, path: Path, on_record: Callable[[Record], None]) -> None:
        """Returns when the recording ends. `on_record` gets the header once attached."""
        with ExitStack() as stack:
            output = stack.enter_context(OutputFile(path))
            request, parked = self._request, None
            if self._command:
                parked = ParkedCommand(self._command)
                stack.callback(self._finish, parked)
                request = replace(request, pids=(parked.pid,), launched=True)
            self._session = stack.enter_context(closing(self._start(request)))
            if self._stopped:
                self.stop()
            try:
                self._follow(self._session, output, parked, on_record)
            except LoopprofError as error:
                if any(source.duration_ns for source in self.profile.sources):
                    error.add_note(f"What was recorded until then is in {path}.")
                raise

    def stop(self) -> None:
        """Safe in a signal handler and from another thread."""
        self._stopped = True
        if self._session:
            self._session.stop()

    def _start(self, request: Request) -> Session:
        if request.budget is None:
            return self._tracer.start(request)
        return BudgetSession(self._tracer, request, self._calibration)

    def _follow(
        self,
        session: Session,
        output: OutputFile,
        parked: ParkedCommand | None,
        on_record: Callable[[Record], None],
    ) -> None:
        parser = ProfileParser(self.profile, f"the output of {self._tracer.name}")
        for line in embedding(self._calibration, session.lines()):
            record = parser.feed(line)
            starting = isinstance(record, Header)
            if parked and isinstance(record, Header):
                # The tracer saw our own name on the child.
                record.target.processes = [Process(parked.pid, parked.name)]
                line = msgspec.json.encode(record) + b"\n"
            output.write(line)
            if record:
                on_record(record)
            if parked and starting and not self._stopped:
                parked.release()
        parser.finish()

    def _finish(self, parked: ParkedCommand) -> None:
        self.exit_status = parked.finish()
