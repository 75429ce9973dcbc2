"""Holds the values of metrics under bounded labels, and hands them to prometheus-client."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from prometheus_client import core

from loopprof.collectors.model.histogram import Histogram
from loopprof.collectors.words import printable
from loopprof.exporter.catalog import Metric

OTHER = "[other]"

Labels = tuple[str, ...]


@dataclass(slots=True)
class _Series:
    # For a histogram, the count in each bucket.
    counts: list[int]
    # For a histogram, its sum, which not every one has.
    value: float | None = None


class Ledger:
    """A series appears when it is first written, and is never removed, so none starts again."""

    def __init__(self) -> None:
        self._metrics: dict[Metric, dict[Labels, _Series]] = {}

    def add(self, metric: Metric, amount: float | None, *labels: str) -> None:
        """None is an amount that was not measured, and makes no series."""
        if amount is not None:
            series = self._series(metric, labels)
            series.value = (series.value or 0) + amount

    def add_ns(self, metric: Metric, amount_ns: float | None, *labels: str) -> None:
        self.add(metric, None if amount_ns is None else amount_ns / 1e9, *labels)

    def raise_to(self, metric: Metric, value: float | None, *labels: str) -> None:
        if value is not None:
            series = self._series(metric, labels)
            series.value = max(series.value or 0, value)

    def observe(self, metric: Metric, durations: Histogram, *labels: str) -> None:
        """Each of a profile's buckets lies within one of ours."""
        counts = self._series(metric, labels).counts
        for (_, longest_ns), count in durations.counts.items():
            counts[bisect_left(metric.edges_ns, longest_ns)] += count

    def families(self) -> Iterator[core.Metric]:
        return (_family(metric, series) for metric, series in self._metrics.items())

    def _series(self, metric: Metric, labels: Labels) -> _Series:
        known = self._metrics.setdefault(metric, {})
        if series := known.get(labels):
            return series
        # The text format lets an escape through, and people read it with curl.
        labels = tuple(map(printable, labels))
        if labels not in known and len(known) >= metric.max_label_sets:
            labels = (OTHER,) * len(labels)
        if labels not in known:
            known[labels] = _Series([0] * (len(metric.edges_ns) + 1))
        return known[labels]


def _family(metric: Metric, known: dict[Labels, _Series]) -> core.Metric:
    if metric.kind == "histogram":
        histogram = core.HistogramMetricFamily(metric.name, metric.help, labels=metric.labels)
        edges = [*(str(edge_ns / 1e9) for edge_ns in metric.edges_ns), "+Inf"]
        for labels, series in sorted(known.items()):
            buckets = list(zip(edges, accumulate(series.counts), strict=True))
            histogram.add_metric(labels, buckets, series.value)
        return histogram
    kind = core.CounterMetricFamily if metric.kind == "counter" else core.GaugeMetricFamily
    family = kind(metric.name, metric.help, labels=metric.labels)
    for labels, series in sorted(known.items()):
        family.add_metric(labels, series.value or 0)
    return family
