"""Log-linear histograms of durations. docs/format.md gives the bucket scheme."""

import math
import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self


def bucket_of(duration_ns: int, bits: int) -> int:
    shift = max(duration_ns.bit_length() - 1 - bits, 0)
    return (shift << bits) + (duration_ns >> shift)


def bucket_bounds_ns(bucket: int, bits: int) -> tuple[int, int]:
    """The least and the greatest duration in a bucket."""
    shift = max((bucket >> bits) - 1, 0)
    low_ns = (bucket - (shift << bits)) << shift
    return low_ns, low_ns + (1 << shift) - 1


def pairs_in(runs: Iterable[Sequence[int]]) -> Iterator[tuple[int, int]]:
    """Each bucket that has a count, with that count."""
    for first, *counts in runs:
        yield from ((bucket, count) for bucket, count in enumerate(counts, first) if count)


class BucketCounts(Mapping[int, int]):
    """The count in each bucket that has any, in one recording's scheme."""

    def __init__(self) -> None:
        # Reading a profile spends most of its time in `add`, and a list takes a run at a time.
        self._counts: list[int] = []

    def add(self, runs: Iterable[Sequence[int]]) -> None:
        counts = self._counts
        for run in runs:
            first = run[0]
            end = first + len(run) - 1
            if end > len(counts):
                counts += [0] * (end - len(counts))
            if end == first + 1:
                counts[first] += run[1]
            else:
                counts[first:end] = map(operator.add, counts[first:end], run[1:])

    def __getitem__(self, bucket: int) -> int:
        if not (0 <= bucket < len(self._counts) and self._counts[bucket]):
            raise KeyError(bucket)
        return self._counts[bucket]

    def __iter__(self) -> Iterator[int]:
        return (bucket for bucket, count in enumerate(self._counts) if count)

    def __len__(self) -> int:
        return len(self._counts) - self._counts.count(0)


@dataclass
class Histogram:
    """Counts by bucket bounds, so that histograms of any resolution merge."""

    counts: Counter[tuple[int, int]] = field(default_factory=Counter)

    @classmethod
    def of(cls, buckets: Mapping[int, int], bits: int) -> Self:
        histogram = cls()
        histogram.add(buckets, bits)
        return histogram

    def add(self, buckets: Mapping[int, int], bits: int) -> None:
        for bucket, count in buckets.items():
            self.counts[bucket_bounds_ns(bucket, bits)] += count

    def percentile_ns(self, percent: float, max_ns: int | None = None) -> int | None:
        """The middle of the bucket that holds the nearest rank, but no more than a known max."""
        rank = max(math.ceil(self.counts.total() * percent / 100), 1)
        for bounds in sorted(self.counts, key=sum):
            rank -= self.counts[bounds]
            if rank <= 0:
                middle_ns = sum(bounds) // 2
                return min(middle_ns, max_ns or middle_ns)
        return None
