"""The saved runs of a stage, read back for the report."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from loopprof.collectors.reading.reader import read_profile
from loopprof.lab.experiment.plan import StagePlan
from loopprof.lab.experiment.store import Store
from loopprof.reports.analysis.build import build_report
from loopprof.reports.model import Report
from loopprof.runs.config import Config
from loopprof.runs.files import saved_profile_of
from loopprof.runs.metrics import Measure
from loopprof.runs.results import Run


@dataclass(frozen=True)
class CellOutcome:
    config: Config
    folder: Path
    # Both by repetition.
    runs: dict[int, Run]
    reports: dict[int, Report]

    @property
    def good_runs(self) -> list[Run]:
        return [run for run in self.runs.values() if not run.error]

    def values(self, measure: Measure) -> list[float]:
        """One for each run that has the figure, in the unit that its label gives."""
        values = (measure.of(run, self.reports.get(number)) for number, run in self.runs.items())
        return [value * measure.scale for value in values if value is not None]

    def replies_in_profile(self, repetition: int) -> int:
        """The tracer's count covers just the profile's time. The run's may be an estimate."""
        requests, server = self.reports[repetition].all_requests, self.runs[repetition].server
        if requests and requests.count and not requests.reason:
            return requests.count
        return server.replies if server else 0

    @property
    def client_limited_runs(self) -> int:
        return sum(run.client.was_bottleneck for run in self.runs.values() if run.client)


@dataclass(frozen=True)
class StageOutcome:
    plan: StagePlan
    cells: list[CellOutcome]

    def groups_along(self, axis: str) -> dict[str, list[CellOutcome]]:
        """The cells that differ in nothing but the axis, by what they have in common."""
        others = [other for other in self.plan.varying if other != axis]
        groups = defaultdict(list)
        for cell in self.cells:
            if cell.good_runs:
                groups[cell.config.label(others)].append(cell)
        return {label: cells for label, cells in groups.items() if len(cells) > 1}


def outcome_of(plan: StagePlan, store: Store) -> StageOutcome:
    cells = []
    for cell in plan.cells:
        runs = store.runs(cell)
        reports = {
            number: build_report(read_profile([saved_profile_of(store.path(cell, number))]))
            for number, run in runs.items()
            if cell.config.traced and not run.error
        }
        cells.append(CellOutcome(cell.config, cell.folder, runs, reports))
    return StageOutcome(plan, cells)
