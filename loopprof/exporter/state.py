"""All that the exporter knows. The recording's thread writes it, and each scrape reads it."""

import threading
from importlib.metadata import version
from pathlib import Path

from prometheus_client import core
from prometheus_client.registry import Collector

from loopprof.collectors.model.profile import Profile, Source
from loopprof.collectors.model.recent import Recent
from loopprof.collectors.model.records import Header, Interval, Record
from loopprof.exporter import catalog
from loopprof.exporter.counters import count_interval
from loopprof.exporter.gauges import for_gauges, set_recent_gauges
from loopprof.exporter.ledger import Ledger
from loopprof.exporter.probe_usage import probe_usage
from loopprof.exporter.scaling import Scaler, is_calibrated


def _is_populated(cgroup: str) -> bool:
    try:
        return "populated 1" in Path(cgroup, "cgroup.events").read_text()
    except FileNotFoundError:
        return Path(cgroup).is_dir()  # the root has no such file, and is never empty
    except OSError:
        return False


def _forget_totals(source: Source) -> None:
    """The recorder sums each thread and listener that it meets, for a report that never comes."""
    source.threads.clear()
    source.lost.clear()
    source.listeners = None
    source.window_sums = None


class State(Collector):
    def __init__(self) -> None:
        self._version = version("loopprof")
        self._recent = Recent(catalog.RECENT_S)
        self._source: Source | None = None
        self._cgroup: str | None = None
        self._scaler = Scaler()
        self._counters = Ledger()
        self._counters.add(catalog.RECORDINGS, 0)
        self._counters_lock = threading.Lock()
        # Scrapes take turns, so that many at once need no more memory than one.
        self._scrape_lock = threading.Lock()

    def begin_recording(self) -> None:
        """The target is not up until the header comes."""

    def add(self, record: Record, recording: Profile, cgroup: str | None = None) -> None:
        source = recording.sources[-1]
        kept = for_gauges(record, source.header) if isinstance(record, Interval) else record
        self._recent.add(kept, recording)
        with self._counters_lock:
            if isinstance(record, Header):
                self._source, self._cgroup, self._scaler = source, cgroup, Scaler()
                self._counters.add(catalog.RECORDINGS, 1)
            elif isinstance(record, Interval):
                scale = self._scaler.scale_of(record, source)
                count_interval(self._counters, record, source, scale)
                _forget_totals(source)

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
            gauges.add(catalog.TRACER_CALIBRATED, is_calibrated(source))
            gauges.add(catalog.TRACER_BUDGET, source.header.budget)
        if is_up and (recent := self._recent.profile()):
            set_recent_gauges(gauges, recent)
        return gauges
