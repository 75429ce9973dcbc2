"""The part of a recording that `--from` and `--to` ask for."""

import math
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time, timedelta

from loopprof.collectors.errors import UsageError
from loopprof.collectors.records import Header

# Seconds from the start, a time of day, or a date and time. Without a zone they are local.
Moment = float | time | datetime


def parse_moment(text: str) -> Moment:
    text = text.strip()
    with suppress(ValueError):
        if 0 <= (seconds := float(text.removesuffix("s"))) < math.inf:
            return seconds
    if ":" in text:
        with suppress(ValueError):
            return time.fromisoformat(text if text.index(":") > 1 else f"0{text}")
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    raise UsageError(
        f"{text!r} is not a time. Give seconds from the start (2.5), a time of day (14:03:10), "
        "or a date and time (2026-03-01T14:03:10Z)."
    )


def _offset_s(moment: Moment, started_at: datetime | None) -> float:
    if not isinstance(moment, time | datetime):
        return moment
    if started_at is None:
        raise UsageError("this recording has no clock time. Give seconds from the start.")
    if isinstance(moment, time):
        day = started_at.astimezone(moment.tzinfo).date()
        moment = datetime.combine(day, moment)
        # A recording may run past midnight.
        if moment.astimezone() < started_at - timedelta(hours=12):
            moment += timedelta(days=1)
    return (moment.astimezone() - started_at).total_seconds()


@dataclass(frozen=True)
class Window:
    start: Moment | None = None
    end: Moment | None = None

    def bounds_ns(self, header: Header) -> tuple[float, float]:
        """The window on the recording's monotonic clock."""
        start_s = -math.inf if self.start is None else _offset_s(self.start, header.started_at)
        end_s = math.inf if self.end is None else _offset_s(self.end, header.started_at)
        if start_s >= end_s:
            raise UsageError("--from must be earlier than --to.")
        return header.start_ns + start_s * 1e9, header.start_ns + end_s * 1e9


WHOLE = Window()
