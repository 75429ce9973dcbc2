"""Reads profile files, a line at a time."""

import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TextIO, get_args

import msgspec

from loopprof.collectors.calibration import Calibration
from loopprof.collectors.errors import LoopprofError
from loopprof.collectors.importing import as_profile_lines
from loopprof.collectors.profile import Profile, Source
from loopprof.collectors.records import FORMAT_VERSION, Footer, Header, Interval, Record
from loopprof.collectors.sampling import add_window
from loopprof.collectors.symbols import name_functions
from loopprof.collectors.window import WHOLE, Window

# The longest line that the probe can print is under 4 MB.
MAX_LINE_CHARACTERS = 16 << 20

# Called for each interval inside the window, once the source's totals include it.
IntervalHook = Callable[[Source, Interval], None]


class _AnyRecord(msgspec.Struct):
    type: str
    format: int = 0


_decode_record = msgspec.json.Decoder(Record | Calibration).decode
_decode_any = msgspec.json.Decoder(_AnyRecord).decode
_KNOWN_TYPES = {kind.__struct_config__.tag for kind in get_args(Record | Calibration)}
_UNREADABLE = (msgspec.DecodeError, RecursionError)


class ProfileParser:
    """Adds the lines of one file, or of a running tracer, to a Profile."""

    def __init__(
        self,
        profile: Profile,
        label: str,
        window: Window = WHOLE,
        on_interval: IntervalHook | None = None,
    ) -> None:
        self._profile = profile
        self._label = label
        self._window = window
        self._on_interval = on_interval
        self._bounds_ns = (0.0, 0.0)
        self._sources: list[Source] = []
        self._line_number = 0
        self._damaged_lines: list[int] = []
        self._recorded_ns = 0

    def feed(self, line: str | bytes) -> Record | None:
        """Returns the line's record, or None for a line that is blank, unknown or damaged."""
        self._line_number += 1
        if line.isspace():
            return None
        try:
            record: Record | Calibration = _decode_record(line)
        except _UNREADABLE as error:
            self._skip(line, error)
            return None
        if isinstance(record, Header):
            self._check_version(record.format)
            self._bounds_ns = self._window.bounds_ns(record)
            self._sources.append(Source(record))
            self._profile.sources.append(self._sources[-1])
        elif not self._sources:
            raise self._not_a_profile()
        elif isinstance(record, Calibration):
            self._sources[-1].calibration = record
            return None
        elif isinstance(record, Interval):
            self._recorded_ns = record.end_ns - self._sources[-1].header.start_ns
            if self._bounds_ns[0] <= (record.start_ns + record.end_ns) / 2 < self._bounds_ns[1]:
                self._sources[-1].add(record)
                if self._sources[-1].header.budget:
                    add_window(self._sources[-1], record)
                if self._on_interval:
                    self._on_interval(self._sources[-1], record)
        elif isinstance(record, Footer):
            self._sources[-1].complete = True
            self._sources[-1].target_exited = record.reason == "target-exited"
        return record

    def finish(self) -> None:
        if not self._sources:
            raise self._not_a_profile()
        if self._window != WHOLE and not any(source.duration_ns for source in self._sources):
            started_at = self._sources[0].header.started_at
            since = f" from {started_at.astimezone():%Y-%m-%d %H:%M:%S %Z}" if started_at else ""
            raise LoopprofError(
                f"{self._label} has no interval between --from and --to. It covers "
                f"{self._recorded_ns / 1e9:.1f} s{since}. Widen them, or record with a shorter -i."
            )
        for source in self._sources:
            source.functions = name_functions(source.stalls.worst_first())
        if not all(source.complete for source in self._sources):
            self._profile.warnings.append(
                f"{self._label} is cut short. This report covers its whole intervals."
            )
        if self._damaged_lines:
            self._profile.warnings.append(
                f"{self._label} has damaged lines, which were left out. "
                f"The first is line {self._damaged_lines[0]}."
            )

    def _skip(self, line: str | bytes, error: Exception) -> None:
        try:
            record = _decode_any(line)
        except _UNREADABLE:
            record = None
        if record and record.type == "header":
            self._check_version(record.format)
            raise LoopprofError(f"{self._label} has a damaged header ({error}). Copy it again.")
        if not self._sources:
            raise self._not_a_profile()
        unknown = record and record.type not in _KNOWN_TYPES
        cut_short = line[-1:] not in ("\n", b"\n")
        if not unknown and not cut_short:
            self._sources[-1].lost["damaged_lines"] += 1
            self._damaged_lines = self._damaged_lines or [self._line_number]

    def _check_version(self, version: int) -> None:
        if version > FORMAT_VERSION:
            raise LoopprofError(
                f"{self._label} is in format {version}, and this loopprof reads up to "
                f"{FORMAT_VERSION}. Upgrade loopprof."
            )

    def _not_a_profile(self) -> LoopprofError:
        return LoopprofError(
            f"{self._label} is not a profile: it does not start with a header line in UTF-8. "
            "Make one with `loopprof record`, or give the output of one of its scripts, or "
            "lines of milliseconds,name,nanoseconds."
        )


def _bounded_lines(stream: TextIO, label: str) -> Iterator[str]:
    while line := stream.readline(MAX_LINE_CHARACTERS):
        if len(line) == MAX_LINE_CHARACTERS:
            raise LoopprofError(
                f"{label} is not a profile: it has a line of over {MAX_LINE_CHARACTERS >> 20} MB."
            )
        yield line


def read_profile(
    paths: Iterable[Path], window: Window = WHOLE, on_interval: IntervalHook | None = None
) -> Profile:
    """Sums the files into one Profile. The path `-` is standard input."""
    profile = Profile()
    for path in paths:
        piped = path == Path("-")
        label = "standard input" if piped else str(path)
        parser = ProfileParser(profile, label, window, on_interval)
        file = sys.stdin.fileno() if piped else path
        try:
            with open(file, encoding="utf-8-sig", errors="replace", closefd=not piped) as stream:
                for line in as_profile_lines(_bounded_lines(stream, label), label):
                    parser.feed(line)
        except OSError as error:
            raise LoopprofError(
                f"cannot read {label}: {error.strerror}. Give a file made by `loopprof record`."
            ) from error
        parser.finish()
    return profile
