"""The last few seconds of a running recording, as a Profile."""

import threading
from collections import deque

from loopprof.collectors.model.profile import Profile, Source
from loopprof.collectors.model.records import Footer, Header, Interval, Record
from loopprof.collectors.model.windows import add_window


def _middle_ns(interval: Interval) -> int:
    return (interval.start_ns + interval.end_ns) // 2


def _within(interval: Interval, latest: Interval, span_s: float) -> bool:
    """By its middle, as for `--from`. Under a budget even the latest may outlast the span."""
    return interval is latest or _middle_ns(interval) >= latest.end_ns - span_s * 1e9


class Recent:
    """Keeps the intervals of the last `span_s` seconds. One thread may add while another reads.

    recent = Recent(10)
    recorder.run(None, lambda record: recent.add(record, recorder.profile))
    """

    def __init__(self, span_s: float) -> None:
        self._span_s = span_s
        self._lock = threading.Lock()
        self._intervals: deque[Interval] = deque()
        self._whole: Source | None = None
        self._footer: Footer | None = None

    def add(self, record: Record, recording: Profile) -> None:
        """`recording` is the recorder's own profile, which has the calibration.

        A header starts afresh, since a restarted server's past says nothing of its present.
        """
        with self._lock:
            if isinstance(record, Header):
                self._whole, self._footer = recording.sources[-1], None
                self._intervals.clear()
            elif isinstance(record, Footer):
                self._footer = record
            elif isinstance(record, Interval):
                self._intervals.append(record)
                while not _within(self._intervals[0], record, self._span_s):
                    self._intervals.popleft()

    def profile(self, span_s: float | None = None) -> Profile | None:
        """A new one each time, or None before the first interval. `span_s` asks for less.

        The span ends with the latest interval, so the last figures outlive their target. Stacks
        are left unnamed: `symbols.name_functions` reads whole programs.
        """
        with self._lock:
            whole, footer, intervals = self._whole, self._footer, list(self._intervals)
        if not whole or not intervals:
            return None
        source = Source(
            whole.header,
            # Still running is not cut short.
            complete=True,
            target_exited=footer is not None and footer.reason == "target-exited",
            calibration=whole.calibration,
        )
        for interval in intervals:
            if span_s is None or _within(interval, intervals[-1], span_s):
                source.add(interval)
                if source.header.budget:
                    add_window(source, interval)
        return Profile([source])
