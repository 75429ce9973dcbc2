"""The units that the heading of a per-call trace gives its columns."""

import re
from typing import NamedTuple

from loopprof.collectors.reading.trace_time import MS_NS


class Unit(NamedTuple):
    name: str
    ns: int


class Units(NamedTuple):
    time: Unit
    duration: Unit


_NANOSECONDS, _MILLISECONDS = Unit("nanoseconds", 1), Unit("milliseconds", MS_NS)
USUAL_UNITS = Units(_MILLISECONDS, _NANOSECONDS)

_SECONDS = "s|secs?|seconds?"
_SPELLINGS = {
    _NANOSECONDS: rf"n({_SECONDS})|nano({_SECONDS})?",
    Unit("microseconds", 1000): rf"[u\u03bc]({_SECONDS})|micro({_SECONDS})?",
    _MILLISECONDS: rf"m({_SECONDS})|milli({_SECONDS})?",
    Unit("seconds", 10**9): _SECONDS,
}
_OTHER_UNITS = re.compile(
    r"ps|pico\w*|cs|mins?|minutes?|h|hours?|days?|cycles|ticks|jiffies|tsc|bytes|count"
)
# As in a title, or in a unit of "100 ns".
_AN_AMOUNT = re.compile(rf"(?<!\d)\d+ ?({'|'.join(_SPELLINGS.values())})\b", re.IGNORECASE)
_OF_A_MOMENT = {"timestamp", "ts", "start", "end", "epoch"}
_OF_A_LENGTH = {"duration", "dur", "latency", "lat", "delta"}


def _words_in(title: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", title).casefold()
    spaced = re.sub(r"(?<![a-z])(time|timestamp|ts|dur|duration|latency)(?=[num]s)", r"\1 ", spaced)
    # "milli_seconds" is not seconds.
    joined = re.sub(r"(nano|micro|milli)[\W_]", r"\1", spaced.replace("_", " ") + " ")
    return set(re.findall(r"(?:[^\W\d]|')+", joined))


def _unit_in(title: str) -> Unit | None:
    words = _words_in(title)
    units = [
        unit
        for unit, spelling in _SPELLINGS.items()
        if any(re.fullmatch(spelling, word) for word in words)
    ]
    if len(units) > 1 or (not units and any(map(_OTHER_UNITS.fullmatch, words))):
        raise ValueError(f"the column {title[:40]!r} is not in one of s, ms, us and ns")
    return units[0] if units else None


def units_of(time_title: str, duration_title: str) -> Units | None:
    """None if the line is no heading. A doubtful one raises a ValueError that gives the cause."""
    time_words, duration_words = _words_in(time_title), _words_in(duration_title)
    if amount := _AN_AMOUNT.search(f"{time_title},{duration_title}"):
        if duration_words & _OF_A_LENGTH:
            raise ValueError(f"{amount[0][:40]!r} is not one of s, ms, us and ns")
        return None
    time, duration = _unit_in(time_title), _unit_in(duration_title)
    is_named = bool(time_words & {"time", *_OF_A_MOMENT} or duration_words & _OF_A_LENGTH)
    if not (time or duration or is_named or time_words & _OF_A_LENGTH):
        return None
    units = Units(time or USUAL_UNITS.time, duration or USUAL_UNITS.duration)
    seems_swapped = not is_named and units.time.ns < units.duration.ns
    if time_words & _OF_A_LENGTH or duration_words & _OF_A_MOMENT or seems_swapped:
        raise ValueError("the columns are in another order")
    if units != USUAL_UNITS and not (time and duration):
        title = duration_title if time else time_title
        raise ValueError(f"the column {title[:40]!r} has no unit, and the other has an unusual one")
    return units
