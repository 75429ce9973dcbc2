"""Scales each window of a budget up to its interval, once and for good.

As in a report, time goes by time and work by the CPU charged, which is known for the gaps too.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from loopprof.collectors.budget.switching import WINDOW_STEP_NS
from loopprof.collectors.model.profile import Source
from loopprof.collectors.model.records import Interval
from loopprof.collectors.model.windows import MOST_TRACER_SHARE, window_overhead_ns

# How much of its memory the scaler keeps at each window. One window's charge is mostly noise.
_MEMORY = 0.95
# The tracer explains no greater difference between windows and gaps. Work that the windows missed
# does, and that must not be put down to the calls that they saw.
_MOST_PACE = 1 / (1 - MOST_TRACER_SHARE)


def is_calibrated(source: Source) -> bool:
    return source.calibration is not None and not source.calibration.misfit(source.header)


@dataclass(frozen=True)
class Scale:
    """From a budget's window to its whole interval. A traced server may get less work done."""

    work: float = 1
    time: float = 1

    def count(self, count: int | None) -> int | None:
        return None if count is None else round(count * self.work)

    def buckets(self, buckets: Mapping[int, int]) -> dict[int, int]:
        return {bucket: round(count * self.work) for bucket, count in buckets.items()}

    def cpu_s(self, cpu_ns: int | None) -> float | None:
        return None if cpu_ns is None else cpu_ns * self.work / 1e9

    def wall_s(self, wall_ns: int | None) -> float | None:
        return None if wall_ns is None else wall_ns * self.time / 1e9


def _own_cpu_ns(window: Interval, source: Source) -> float:
    """The charge less the tracer's part. An assumed part cannot exceed what the calls left over."""
    cpu_ns = sum(thread.cpu_ns for thread in window.threads)
    overhead_ns = window_overhead_ns(window, source.header, source.calibration).value
    least_ns = (1 - MOST_TRACER_SHARE) * cpu_ns
    if not is_calibrated(source):
        in_calls_ns = sum(call.cpu_ns for each in window.threads for call in each.calls.values())
        least_ns = max(least_ns, min(in_calls_ns, cpu_ns))
    return max(cpu_ns - overhead_ns, least_ns)


class Scaler:
    """For one recording."""

    def __init__(self) -> None:
        # In the recent gaps: the CPU charged, and what the windows would have led us to expect.
        self._charged_ns = self._expected_ns = 0.0

    def scale_of(self, interval: Interval, source: Source) -> Scale:
        if not interval.unobserved or not interval.covered_ns:
            return Scale()
        # A window that the end of the recording cut short must not stand for a whole gap.
        gap_ns = interval.end_ns - interval.start_ns - interval.covered_ns
        windows_in_gap = max(gap_ns, 0) / max(interval.covered_ns, WINDOW_STEP_NS)
        expected_ns = _own_cpu_ns(interval, source) * windows_in_gap
        self._expected_ns = _MEMORY * self._expected_ns + expected_ns
        self._charged_ns = _MEMORY * self._charged_ns + interval.unobserved.cpu_ns
        pace = self._charged_ns / self._expected_ns if self._expected_ns else 1
        pace = min(max(pace, 1 / _MOST_PACE), _MOST_PACE)
        return Scale(work=1 + windows_in_gap * pace, time=1 + windows_in_gap)
