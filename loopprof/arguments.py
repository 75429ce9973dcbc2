"""Checks the Python API's arguments, and makes them plain values.

By Python's own protocols, so that NumPy's numbers and any path-like object will do. msgspec takes
neither.
"""

import math
import operator
import os
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, time
from typing import Any, Generic, TypeVar

from loopprof.collectors.errors import UsageError
from loopprof.collectors.reading.time_range import TimeBound
from loopprof.reports.model import Report

Value = TypeVar("Value")


@dataclass(frozen=True)
class Kind(Generic[Value]):
    description: str
    convert: Callable[[Any], Value]

    def __call__(self, name: str, value: object) -> Value:
        try:
            return self.convert(value)
        except (TypeError, ValueError, OverflowError) as error:
            raise UsageError(f"{name} is {self.description}, not {reprlib.repr(value)}.") from error

    def or_none(self, name: str, value: object) -> Value | None:
        return None if value is None else self(name, value)


def _only(kind: type[Value]) -> Callable[[object], Value]:
    def convert(value: object) -> Value:
        if not isinstance(value, kind):
            raise TypeError
        return value

    return convert


def _list_of(convert: Callable[[Any], Value]) -> Callable[[Any], tuple[Value, ...]]:
    def convert_all(values: Any) -> tuple[Value, ...]:
        if isinstance(values, str | bytes) and values:
            raise TypeError
        return () if values is None else tuple(map(convert, values))

    return convert_all


def _word(value: Any) -> str:
    if b"\0" in os.fsencode(value):
        raise ValueError
    return os.fsdecode(value)


def _integer(value: Any) -> int:
    if isinstance(value, bool):
        raise TypeError
    return operator.index(value)


def _number(value: Any) -> float:
    # Unlike float(), this refuses text.
    if math.isnan(value):
        raise ValueError
    return float(value)


def _flag(value: Any) -> bool:
    return value is not None and bool(_number(value))


def _callback(value: Any) -> Callable[[], object] | None:
    if value and not callable(value):
        raise TypeError
    return value or None


def _time_bound(value: Any) -> TimeBound:
    return value if isinstance(value, time | datetime) else _number(value)


PATH = Kind("a path", _word)
TEXT = Kind("a string", _only(str))
INTEGER = Kind("an integer", _integer)
NUMBER = Kind("a number", _number)
FLAG = Kind("True or False", _flag)
PIDS = Kind("a list of process ids, such as [1234]", _list_of(_integer))
COMMAND = Kind("a list of words, such as ['nginx', '-g', 'daemon off;']", _list_of(_word))
CALLBACK = Kind("a function of no arguments", _callback)
TIME_BOUND = Kind("a number of seconds, a datetime.time or a datetime.datetime", _time_bound)
REPORT = Kind("the Report that loopprof.report() returns", _only(Report))
