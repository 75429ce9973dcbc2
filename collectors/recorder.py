"""Runs one tracer on one target, and saves and sums what it prints."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import msgspec

from loopprof.collectors.budget.session import BudgetSession
from loopprof.collectors.calibration.store import embedding, load_stored
from loopprof.collectors.errors import LoopprofError, PrivilegeError, UsageError
from loopprof.collectors.model.profile import Profile
from loopprof.collectors.model.records import Footer, Header, Process, Record
from loopprof.collectors.output.file import OutputFile
from loopprof.collectors.reading.reader import ProfileParser
from loopprof.collectors.symbols.function_names import function_names_line
from loopprof.collectors.targets.launch import ParkedCommand
from loopprof.collectors.targets.pids import CheckedPids
from loopprof.collectors.tracers.choice import choose_tracer, likeliest_tracer
from loopprof.collectors.tracers.interface import Session, TraceSpec, check_seconds
from loopprof.collectors.tracers.libbpf import LibbpfTracer


def _check(spec: TraceSpec) -> None:
    if spec.cgroup and not spec.children:
        raise UsageError("a cgroup is traced whole. Leave out --no-children, or use -p.")
    check_seconds("-d", spec.duration_s)
    check_seconds("-i", spec.interval_s)


class Recorder:
    """One recording. `profile` grows as it runs."""

    def __init__(
        self, spec: TraceSpec, command: Sequence[str] = (), tracer_name: str | None = None
    ) -> None:
        _check(spec)
        self._pids = CheckedPids(spec.pids)
        self.profile = Profile()
        self.exit_status: int | None = None
        self._spec = spec
        self._command = command
        self._may_fall_back = tracer_name is None and not spec.cgroup
        self._tracer = choose_tracer(tracer_name) if tracer_name else likeliest_tracer()
        if spec.cgroup and not isinstance(self._tracer, LibbpfTracer):
            raise UsageError(
                f"{self._tracer.name} cannot follow a cgroup or a container. Use --tracer libbpf, "
                "or pick the server with -p, --port or --name."
            )
        self._session: Session | None = None
        self._stopped = False

    def run(self, path: Path | None, on_record: Callable[[Record], None]) -> None:
        """Returns when the recording ends. `on_record` gets the header once attached.

        Without a path, nothing is saved.
        """
        with ExitStack() as stack:
            output = stack.enter_context(OutputFile(path, lambda: self._stopped)) if path else None
            spec, parked = self._spec, None
            if self._command:
                parked = ParkedCommand(self._command)
                stack.callback(self._finish, parked)
                spec = replace(spec, pids=(parked.pid,), launched=True)
            try:
                self._trace(spec, output, parked, on_record)
            except LoopprofError as error:
                if not self._fall_back(error):
                    raise
                self._trace(spec, output, parked, on_record)

    def stop(self) -> None:
        """Safe in a signal handler and from another thread."""
        self._stopped = True
        if self._session:
            self._session.stop()

    def _fall_back(self, error: LoopprofError) -> bool:
        """Checking the tracers only once one has failed to attach halves the usual start-up."""
        if not self._may_fall_back or self.profile.sources or isinstance(error, PrivilegeError):
            return False
        failed, self._tracer = self._tracer, choose_tracer(None)
        return self._tracer is not failed

    def _trace(
        self,
        spec: TraceSpec,
        output: OutputFile | None,
        parked: ParkedCommand | None,
        on_record: Callable[[Record], None],
    ) -> None:
        calibration = load_stored(self._tracer.name, self.profile.warnings)
        if spec.budget is None:
            self._session = self._tracer.start(spec)
        else:
            self._session = BudgetSession(self._tracer, spec, calibration)
        with closing(self._session):
            if self._stopped:
                self.stop()
            try:
                lines = embedding(calibration, self._session.lines())
                self._follow(lines, output, parked, on_record)
            except LoopprofError as error:
                if output and any(source.duration_ns for source in self.profile.sources):
                    error.add_note(f"What was recorded until then is in {output.path}.")
                raise

    def _follow(
        self,
        lines: Iterable[bytes],
        output: OutputFile | None,
        parked: ParkedCommand | None,
        on_record: Callable[[Record], None],
    ) -> None:
        parser = ProfileParser(self.profile, f"the output of {self._tracer.name}")
        for line in lines:
            record = parser.feed(line)
            if isinstance(record, Header):
                self._accept(record)
                if parked:
                    # The tracer saw our own name on the child.
                    record.target.processes = [Process(parked.pid, parked.name)]
                    line = msgspec.json.encode(record) + b"\n"
            elif output and isinstance(record, Footer):
                output.write(function_names_line(self.profile.sources[-1]))
            if output:
                output.write(line)
            if record:
                on_record(record)
            if parked and isinstance(record, Header) and not self._stopped:
                parked.release()
        parser.finish()

    def _accept(self, header: Header) -> None:
        self._pids.confirm()
        if header.lacked:
            self.profile.warnings.append(
                f"without {header.lacked}, listeners or stacks may be missing. Calls and loops are "
                "complete."
            )

    def _finish(self, parked: ParkedCommand) -> None:
        self.exit_status = parked.finish()
