"""Imports traces that have a `milliseconds,name,nanoseconds` line for each call."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import pairwise

from loopprof.collectors.errors import LoopprofError
from loopprof.collectors.model.lines import Record
from loopprof.collectors.model.records import FORMAT_VERSION, Footer, Header, Interval, Target
from loopprof.collectors.model.threads import CallSums, Thread
from loopprof.collectors.reading.trace_time import (
    EPOCH_MS,
    LEAST_STEP_MS,
    MS_NS,
    Durations,
    Second,
    TraceSeconds,
    silence_ms,
)
from loopprof.collectors.tracers.host import unknown_host
from loopprof.collectors.tracers.scripted.folding import HISTOGRAM_BITS
from loopprof.collectors.tracers.syscalls import bsd_call_name, roles_on
from loopprof.collectors.words import listed

# Spreadsheets may save other separators, and quote the fields.
ROW = re.compile(r"""[\s"]*\d[\d.,eE+]*[ "]*(?P<separator>[,;\t|])[ "]*[A-Za-z_][\w.:]*[ "]*\1""")
_NAME = re.compile(
    r"(?:\w+:\w*:)?(?:sys_(?:enter|exit)_)?([a-z_][\w.]*\w)(?::entry|:return)?", re.ASCII
)
_LOST_CALLS = re.compile(r"Lost (\d{1,20}) events|dtrace: (\d{1,20}) drops? ")
_MILLISECONDS = re.compile(r"(\d{1,13})(?:\.\d{1,2}|\.\d{4,})?")
_MAX_CALL_NAMES = 1000


class _Trace:
    def __init__(self, label: str, warnings: list[str]) -> None:
        self._label = label
        self._warnings = warnings
        self._seconds = TraceSeconds()
        self._names: dict[str, str] = {}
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
        self._seconds.add(at_ms, name, duration_ns)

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
        if not (stretches := self._stretches()):
            raise self._error(1, "no line from here on has just three fields")
        first_ms = stretches[0][0].first_ms
        # Nanoseconds since 1970 would soon outgrow a profile's numbers.
        end_ms = 0 if first_ms >= EPOCH_MS else first_ms
        yield Header(
            format=FORMAT_VERSION,
            tracer="import",
            measures=["calls", "wall", "max", "histogram"],
            traced_calls=sorted(set(self._names.values())),
            roles=roles_on("unknown").by_call,
            histogram_bits=HISTOGRAM_BITS,
            started_at=datetime.fromtimestamp(first_ms / 1000, UTC)
            if first_ms >= EPOCH_MS
            else None,
            start_ns=end_ms * MS_NS,
            host=unknown_host(),
            target=Target(processes=[]),
        )
        for seconds in stretches:
            # Each stretch goes on where the last one ended.
            first_ms, last_ms = seconds[0].first_ms, seconds[-1].last_ms
            shift_ms = end_ms - first_ms
            for second in seconds:
                whole_ms = second.first_ms // 1000 * 1000
                start_ms = max(whole_ms, first_ms) + shift_ms
                if start_ms > end_ms:
                    yield self._interval(end_ms, start_ms, {})
                end_ms = min(whole_ms + 1000, last_ms + 1) + shift_ms
                yield self._interval(start_ms, end_ms, second.calls)
        yield Footer("stopped")

    def _stretches(self) -> list[list[Second]]:
        """The seconds, split at each step of the clock."""
        roles = roles_on("unknown").by_call
        # An idle server is inside a wait, so in a trace of waits only a step leaves a hole.
        has_waits = any(roles.get(name) == "wait" for name in self._names.values())
        on_wall_clock = self._seconds.on_wall_clock
        stretches: list[list[Second]] = []
        jumps = []
        for era in self._seconds.eras():
            if stretches:
                back_s = (stretches[-1][-1].last_ms - era[0].first_ms) / 1000
                jumps.append(f"back by {back_s:,.0f} s at {era[0].first_ms}")
            stretches.append([era[0]])
            for before, after in pairwise(era):
                if on_wall_clock and (gap_ms := silence_ms(before, after)) > LEAST_STEP_MS:
                    jumps.append(f"forward by {gap_ms / 1000:,.0f} s at {after.first_ms}")
                    stretches += [[]] if has_waits else []
                stretches[-1].append(after)
        if jumps:
            self._warn_of(jumps, all_closed=len(jumps) == len(stretches) - 1)
        return stretches

    def _warn_of(self, jumps: list[str], all_closed: bool) -> None:
        self._warnings.append(
            f"the time in {self._label} jumps {listed(jumps, 2)}. "
            + (
                "That is taken for a step of the clock, and left out of the duration."
                if all_closed
                else "A jump forward is taken for idle time. If the clock was stepped, the "
                "duration is too long and the rates too low."
            )
        )

    def _interval(self, start_ms: int, end_ms: int, calls: dict[str, Durations]) -> Interval:
        deltas = {}
        for name, durations in calls.items():
            count = durations.buckets.total()
            deltas[name] = CallSums(count, count, durations.total_ns, 0, durations.max_ns, 0)
        lost, self._lost = self._lost, Counter()
        return Interval(
            start_ns=start_ms * MS_NS,
            end_ns=end_ms * MS_NS,
            covered_ns=(end_ms - start_ms) * MS_NS,
            threads=[Thread(calls=deltas)],
            histograms={name: list(durations.buckets.items()) for name, durations in calls.items()},
            lost=lost,
        )


def import_per_call(
    lines: Iterable[str], separator: str, label: str, warnings: list[str]
) -> Iterator[Record]:
    trace = _Trace(label, warnings)
    trace.read(lines, separator)
    return trace.records()
