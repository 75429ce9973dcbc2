"""Opens a file as the lines of a profile, converting the kinds that can be read as one."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from loopprof.collectors.errors import LoopprofError
from loopprof.collectors.model.lines import Record, line_of
from loopprof.collectors.model.records import Footer, Process, Target
from loopprof.collectors.reading.per_call import ROW, import_per_call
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

# The longest line that the probe can print is under 4 MB.
MAX_LINE_CHARACTERS = 16 << 20
# bpftrace prints its compiler's warnings first.
_LINES_OF_PREAMBLE = 500
_LONGEST_LINE = 10_000


def _import_totals(lines: Iterable[str], label: str) -> Iterator[Record]:
    parser = TotalsParser(label)
    start, maker = None, None
    for line in lines:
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
                maker = None
                yield Footer("stopped")
    if start:
        raise LoopprofError(
            f"{label} ends before the script's first totals. Let the script run for a second, or "
            "end it with Ctrl-C."
        )


def _encoded(records: Iterable[Record]) -> Iterator[str]:
    return (line_of(record).decode() for record in records)


def _as_profile_lines(lines: Iterator[str], label: str, warnings: list[str]) -> Iterator[str]:
    """Converts a script's output or a per-call trace. Anything else passes unchanged."""
    seen = []
    for line in islice(lines, _LINES_OF_PREAMBLE):
        seen.append(line)
        if line.lstrip().startswith("{") or len(line) > _LONGEST_LINE:
            break
        if line.startswith(START_PREFIX):
            return _encoded(_import_totals(chain([line], lines), label))
        if row := ROW.match(line):
            return _encoded(import_per_call(chain(seen, lines), row["separator"], label, warnings))
    return chain(seen, lines)


def _bounded_lines(stream: TextIO, label: str) -> Iterator[str]:
    while line := stream.readline(MAX_LINE_CHARACTERS):
        if len(line) == MAX_LINE_CHARACTERS:
            raise LoopprofError(
                f"{label} is not a profile: it has a line of over {MAX_LINE_CHARACTERS >> 20} MB."
            )
        yield line


def profile_lines_of(path: Path, label: str, warnings: list[str]) -> Iterator[str]:
    piped = path == Path("-")
    file = 0 if piped else path
    try:
        with open(file, encoding="utf-8-sig", errors="replace", closefd=not piped) as stream:
            yield from _as_profile_lines(_bounded_lines(stream, label), label, warnings)
    except OSError as error:
        raise LoopprofError(
            f"cannot read {label}: {error.strerror}. Give a file made by `loopprof record`."
        ) from error
