"""Imports traces that have a `milliseconds,name,nanoseconds` line for each call."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from loopprof.collectors.errors import LoopprofError
from loopprof.collectors.folding import HISTOGRAM_BITS
from loopprof.collectors.histogram import bucket_of
from loopprof.collectors.host import unknown_host
from loopprof.collectors.records import (
    FORMAT_VERSION,
    CallDelta,
    Footer,
    Header,
    Interval,
    Record,
    Target,
    ThreadDelta,
)
from loopprof.collectors.syscalls import bsd_call_name, roles_on

# Spreadsheets may save other separators, and quote the fields.
ROW = re.compile(r"""[\s"]*\d[\d.,eE+]*[ "]*(?P<separator>[,;\t|])[ "]*[A-Za-z_][\w.:]*[ "]*\1""")
_NAME = re.compile(
    r"(?:\w+:\w*:)?(?:sys_(?:enter|exit)_)?([a-z_][\w.]*\w)(?::entry|:return)?", re.ASCII
)
_LOST_CALLS = re.compile(r"Lost (\d{1,20}) events|dtrace: (\d{1,20}) drops? ")
_MILLISECONDS = re.compile(r"(\d{1,13})(?:\.\d{1,2}|\.\d{4,})?")
# No host has been up for 31 years, so times from here on count from 1970.
_EPOCH_MS = 10**12
_MS_NS = 1_000_000
_MAX_CALL_NAMES = 1000


@dataclass(slots=True)
class _Durations:
    total_ns: int = 0
    max_ns: int = 0
    buckets: Counter[int] = field(default_factory=Counter)


class _Trace:
    """Sums by the second, since tracers print one CPU's lines after another's, out of order."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._seconds: defaultdict[int, dict[str, _Durations]] = defaultdict(dict)
        self._names: dict[str, str] = {}
        self._first_ms, self._last_ms = 10**13, 0
        self._lost: Counter[str] = Counter()

    def read(self, lines: Iterable[str], separator: str) -> None:
        for number, line in enumerate(lines, 1):
            try:
                time_text, name, duration_text = line.split(separator)
                self._add(int(time_text), self._names[name], int(duration_text))
            except (ValueError, KeyError):
                self._read_slowly(line, separator, number)

    def _add(self, at_ms: int, name: str, duration_ns: int) -> None:
        if not (0 <= at_ms < 10**13 and 0 <= duration_ns < 1 << 63):
            raise ValueError
        if at_ms < self._first_ms:
            self._first_ms = at_ms
        if at_ms > self._last_ms:
            self._last_ms = at_ms
        calls = self._seconds[at_ms // 1000]
        durations = calls.get(name) or calls.setdefault(name, _Durations())
        durations.total_ns += duration_ns
        if duration_ns > durations.max_ns:
            durations.max_ns = duration_ns
        durations.buckets[bucket_of(duration_ns, HISTOGRAM_BITS)] += 1

    def _read_slowly(self, line: str, separator: str, number: int) -> None:
        if lost := _LOST_CALLS.match(line):
            self._lost["calls_not_printed"] += int(lost[1] or lost[2])
            return
        try:
            raw_fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        except csv.Error:
            raw_fields = [line]
        fields = [text.strip() for text in raw_fields]
        while len(fields) > 3 and not fields[-1]:
            fields.pop()
        if not any(fields) or not re.match(r"[-+]?\d", fields[0]):
            self._check_other_line(fields, number)
        elif len(fields) != 3 or not all(fields):
            self._lost["damaged_lines"] += 1
        else:
            self._read_fields(fields, raw_fields[1], number)

    def _check_other_line(self, fields: list[str], number: int) -> None:
        """Titles, headings and the maps that a tracer prints at exit hold no calls."""
        if len(fields) != 3:
            return
        if re.search(r"nano|\bns\b", fields[0].lower()) or "milli" in fields[2].lower():
            raise self._error(number, "the columns are in another order")
        if fields[2].isdecimal():
            self._lost["damaged_lines"] += 1

    def _read_fields(self, fields: list[str], raw_name: str, number: int) -> None:
        time_text, name_text, duration_text = fields
        if not (milliseconds := _MILLISECONDS.fullmatch(time_text)):
            raise self._error(number, f"{time_text[:40]!r} is not a whole number of milliseconds")
        if not (name := _NAME.fullmatch(name_text.lower())):
            raise self._error(number, f"{name_text[:40]!r} is not the name of a call")
        if not re.fullmatch(r"\d{1,18}(\.00?)?", duration_text):
            raise self._error(number, f"{duration_text[:40]!r} is not a count of nanoseconds")
        if len(self._names) > _MAX_CALL_NAMES:
            raise self._error(number, "there are more names than there are system calls")
        self._names[raw_name] = bsd_call_name(name[1])
        self._add(int(milliseconds[1]), self._names[raw_name], int(duration_text.split(".")[0]))

    def _error(self, number: int, cause: str) -> LoopprofError:
        return LoopprofError(
            f"{self._label}, line {number}: {cause}. Give milliseconds,name,nanoseconds with "
            "plain whole numbers, as in 1500,epoll_wait,2048."
        )

    def records(self) -> Iterator[Record]:
        if not self._seconds:
            raise self._error(1, "no line from here on has just three fields")
        yield Header(
            format=FORMAT_VERSION,
            tracer="import",
            measures=["calls", "wall", "max", "histogram"],
            traced_calls=sorted(set(self._names.values())),
            roles=roles_on("unknown").by_call,
            histogram_bits=HISTOGRAM_BITS,
            started_at=datetime.fromtimestamp(self._first_ms / 1000, UTC)
            if self._first_ms >= _EPOCH_MS
            else None,
            start_ns=self._first_ms * _MS_NS,
            host=unknown_host(),
            target=Target(processes=[]),
        )
        end_ms = self._first_ms
        for second in sorted(self._seconds):
            if second * 1000 > end_ms:
                yield self._interval(end_ms, second * 1000, {})
            start_ms = max(second * 1000, self._first_ms)
            end_ms = min(second * 1000 + 1000, self._last_ms + 1)
            yield self._interval(start_ms, end_ms, self._seconds.pop(second))
        yield Footer("stopped")

    def _interval(self, start_ms: int, end_ms: int, calls: dict[str, _Durations]) -> Interval:
        deltas = {}
        for name, durations in calls.items():
            count = durations.buckets.total()
            deltas[name] = CallDelta(count, count, durations.total_ns, 0, durations.max_ns, 0)
        lost, self._lost = self._lost, Counter()
        return Interval(
            start_ns=start_ms * _MS_NS,
            end_ns=end_ms * _MS_NS,
            covered_ns=(end_ms - start_ms) * _MS_NS,
            threads=[ThreadDelta(calls=deltas)],
            histograms={name: list(durations.buckets.items()) for name, durations in calls.items()},
            lost=lost,
        )


def import_per_call(lines: Iterable[str], separator: str, label: str) -> Iterator[Record]:
    trace = _Trace(label)
    trace.read(lines, separator)
    return trace.records()
