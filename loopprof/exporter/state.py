"""All that the exporter knows. The recording's thread writes it, and each scrape reads it."""

import threading
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from prometheus_client import core
from prometheus_client.registry import Collector

from loopprof.collectors.model.lines import Record
from loopprof.collectors.model.profile import Source
from loopprof.collectors.model.records import Header, Interval
from loopprof.exporter import catalog
from loopprof.exporter.counters import Counters
from loopprof.exporter.gauges import set_recent_gauges
from loopprof.exporter.ledger import Ledger
from loopprof.exporter.probe_usage import probe_usage
from loopprof.exporter.thinning import for_gauges
from loopprof.exporter.traffic import Addresses, set_traffic_gauges
from loopprof.watching import WatchedRecent


def _is_populated(cgroup: str) -> bool:
    try:
        return "populated 1" in Path(cgroup, "cgroup.events").read_text()
    except FileNotFoundError:
        return Path(cgroup).is_dir()  # the root has no such file, and is never empty
    except OSError:
        return False


class State(Collector):
    def __init__(self) -> None:
        self._version = version("loopprof")
        self._recent = WatchedRecent(catalog.RECENT_S)
        # The running recording, without its intervals.
        self._source: Source | None = None
        self._cgroup: str | None = None
        self._addresses = Addresses()
        self._counters = Ledger()
        self._counting = Counters(self._counters, self._addresses)
        self._counters.add(catalog.RECORDINGS, 0)
        self._counters_lock = threading.Lock()
        # Scrapes take turns, so that many at once need no more memory than one.
        self._scrape_lock = threading.Lock()

    def begin_recording(self) -> None:
        """The target is not up until the header comes."""

    def add(self, record: Record, warnings: Sequence[str] = (), cgroup: str | None = None) -> None:
        source = self._source
        if isinstance(record, Header):
            self._recent.add(record)
            with self._counters_lock:
                self._source, self._cgroup = Source(record), cgroup
                self._counting = Counters(self._counters, self._addresses)
                self._counters.add(catalog.RECORDINGS, 1)
        elif source and isinstance(record, Interval):
            self._recent.add(for_gauges(record, source.header))
            with self._counters_lock:
                self._counting.add(record, source)
        elif source:
            self._recent.add(record)
            source.add(record)

    def end_recording(self) -> None:
        self._source = None

    def collect(self) -> list[core.Metric]:
        with self._scrape_lock:
            probe_cpu_s, probe_bytes = probe_usage()
            with self._counters_lock:
                self._counters.raise_to(catalog.PROBE_CPU, probe_cpu_s)
                counters = list(self._counters.families())
            # Last, so that they are no older than the counters, and without holding up the tracer.
            gauges = self._gauges()
            gauges.add(catalog.PROBE_MEMORY, probe_bytes)
        return sorted([*counters, *gauges.families()], key=lambda family: family.name)

    def _gauges(self) -> Ledger:
        gauges, source = Ledger(), self._source
        is_up = source is not None and (not self._cgroup or _is_populated(self._cgroup))
        gauges.add(catalog.BUILD_INFO, 1, self._version)
        gauges.add(catalog.TARGET_UP, is_up)
        if source:
            gauges.add(catalog.TRACER_INFO, 1, source.header.tracer)
            gauges.add(catalog.TRACER_CALIBRATED, source.is_calibrated)
            gauges.add(catalog.TRACER_BUDGET, source.header.budget)
        if is_up and (recent := self._recent.watched()):
            set_recent_gauges(gauges, recent)
            set_traffic_gauges(gauges, recent.sources[0], self._addresses)
        return gauges
