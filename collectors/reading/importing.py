"""Finds the recordings in a file, and converts those that are not yet the lines of a profile."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator

from loopprof.collectors.errors import LoopprofError
from loopprof.collectors.model.lines import Record, line_of
from loopprof.collectors.model.records import Footer, Process, Target
from loopprof.collectors.reading.per_call import ROW, import_per_call
from loopprof.collectors.reading.text_file import HEADER_START, Line, TextFile
from loopprof.collectors.tracers.host import unknown_host
from loopprof.collectors.tracers.scripted.folding import IntervalMaker
from loopprof.collectors.tracers.scripted.totals import (
    START_PREFIX,
    UNEXPECTED_LINE,
    RunningTotals,
    Start,
    Stray,
    TotalsParser,
    losses_told,
)
from loopprof.collectors.words import encoding_hint

# Banners, prompts, and the warnings of bpftrace's compiler.
_LINES_OF_PREAMBLE = 2000
_LONGEST_TEXT = 2000
# Fewer, in the middle of another recording, are only damage to it.
_ROWS_OF_A_TRACE = 10
_RECORD = re.compile(r'\s*\{.*"type"\s*:\s*"(header|calibration|interval|functions|footer)"')
# A terminal mixes standard error in.
_MESSAGE = re.compile(r"attached to |(loopprof|loopprof-probe|libbpf|sudo): ")


def not_a_profile(label: str, fix: str | None = None) -> LoopprofError:
    fix = fix or (
        "Make one with `loopprof record`, or give the output of one of its scripts, or "
        "lines of milliseconds,name,nanoseconds."
    )
    return LoopprofError(
        f"{label} is not a profile: it does not start with a header line in UTF-8. {fix}"
    )


def _import_totals(lines: Iterable[Line], label: str) -> Iterator[Record]:
    parser = TotalsParser(label)
    start, maker = None, None
    for _, line in lines:
        # Only the line that closes the totals is safe to read without its end.
        is_whole = line.endswith("\n") or line.startswith("@written_totals")
        event = parser.feed(line.rstrip()) if is_whole else None
        if isinstance(event, Start):
            start, maker = event, IntervalMaker(event)
        elif maker and isinstance(event, Stray):
            maker.lost += losses_told(event.text) or UNEXPECTED_LINE
        elif maker and isinstance(event, RunningTotals):
            if start:
                # The header waits for the first totals, which have the target's name.
                target = Target(processes=[Process(start.pid, event.names.get(start.pid, ""))])
                yield maker.header(unknown_host(start.system, start.arch), target)
                start = None
            yield maker.fold(event)
            if event.final:
                yield Footer("stopped")
                return
    if start:
        raise LoopprofError(
            f"{label} ends before the script's first totals. Let the script run for a second, or "
            "end it with Ctrl-C."
        )


def _encoded(records: Iterable[Record], number: int) -> Iterator[Line]:
    return ((number, line_of(record).decode()) for record in records)


def _is_of_profile(text: str) -> bool:
    """Whether it is a record, or what damage has left of one."""
    return text.startswith("{") or '":' in text


def _is_of_script(text: str) -> bool:
    return text.startswith(("@", "loopprof "))


def _begins_recording(text: str) -> bool:
    return bool(text.startswith(START_PREFIX) or HEADER_START.match(text))


def _shortened(line: Line) -> Line:
    number, text = line
    return line if len(text) <= _LONGEST_TEXT else (number, text[:_LONGEST_TEXT] + "\n")


class _Recordings:
    """Text between two recordings is no loss. Text inside one goes to its reader, to be judged."""

    def __init__(self, file: TextFile, warnings: list[str]) -> None:
        self._file = file
        self._warnings = warnings
        self._unread = file.lines()
        self._put_back: deque[Line] = deque()
        self._found_any = False
        self._first_binary_line: Line | None = None

    def _lines(self) -> Iterator[Line]:
        while self._put_back:
            yield self._put_back.popleft()
        # Unlike `yield from`, this leaves the file open when a reader stops early.
        for line in self._unread:  # noqa: UP028
            yield line

    def _unread_again(self, *lines: Line) -> None:
        self._put_back.extendleft(reversed(lines))

    def profile_lines(self) -> Iterator[Line]:
        label = self._file.label
        while recording := self._next_recording():
            self._found_any = True
            yield from recording
        number, text = self._first_binary_line or (0, "")
        if not self._found_any:
            if self._file.ended_early:
                raise not_a_profile(label, "Its gzip data end early. Copy it again.")
            if self._file.is_empty:
                raise LoopprofError(f"{label} is not a profile: it is empty. Record it again.")
            raise not_a_profile(label, encoding_hint(text))
        if number:
            self._warnings.append(
                f"{label} has compressed, UTF-16 or other binary data in line {number}, which were "
                "left out. If files were joined, give them one by one."
            )
        if self._file.ended_early:
            self._warnings.append(f"the gzip data of {label} end early. What follows is missing.")

    def _next_recording(self) -> Iterator[Line] | None:
        preamble: deque[Line] = deque(maxlen=_LINES_OF_PREAMBLE)
        for line in self._lines():
            number, text = line
            if text.startswith(START_PREFIX):
                lines = self._recording(line, _is_of_script)
                return _encoded(_import_totals(lines, self._file.label), number)
            if _RECORD.match(text):
                return self._recording(line, _is_of_profile)
            if row := ROW.match(text):
                self._unread_again(*preamble, line)
                return _encoded(self._trace(row["separator"]), number)
            if "\0" in text:
                self._first_binary_line = self._first_binary_line or _shortened(line)
            if len(preamble) == _LINES_OF_PREAMBLE and not self._found_any:
                break
            preamble.append(_shortened(line))
        return None

    def _recording(self, first: Line, is_its_own: Callable[[str], bool]) -> Iterator[Line]:
        """Up to the last line that is its own, so that a cut one ends without a footer too."""
        yield first
        others: list[Line] = []
        rows = 0
        for line in self._lines():
            text = line[1]
            if _begins_recording(text):
                others.append(line)
                break
            if _MESSAGE.match(text):
                continue
            if is_its_own(text) or (len(others) == _LINES_OF_PREAMBLE and not rows):
                yield from others
                yield line
                others, rows = [], 0
                continue
            others.append(_shortened(line))
            rows += bool(ROW.match(text))
            if rows == _ROWS_OF_A_TRACE or len(others) > _LINES_OF_PREAMBLE:
                break
        self._unread_again(*others)

    def _trace_lines(self) -> Iterator[Line]:
        for line in self._lines():
            if line[1].startswith(START_PREFIX) or ("{" in line[1] and _RECORD.match(line[1])):
                self._unread_again(line)
                return
            yield line

    def _trace(self, separator: str) -> Iterator[Record]:
        yield from import_per_call(self._trace_lines(), separator, self._file.label, self._warnings)
        if not self._file.ended_early:
            yield Footer("stopped")


def profile_lines_of(file: TextFile, warnings: list[str]) -> Iterator[Line]:
    return _Recordings(file, warnings).profile_lines()
