"""The runs on one side of a comparison, and what makes two sides hard to compare."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from loopprof.reports.diff.model import SideSummary
from loopprof.reports.model import Report


@dataclass(frozen=True)
class RunFigures:
    """One run. An experiment knows more than the profile does, and may have no profile."""

    host: str
    duration_ns: float
    cpu_ns: int | None
    report: Report | None = None
    replies: int | None = None
    # What the client saw, such as `reply_rate`.
    client: dict[str, float | None] = field(default_factory=dict)

    @property
    def tracer(self) -> str:
        sources = self.report.sources if self.report else []
        return ", ".join(sorted({source.tracer for source in sources})) or "no tracer"

    def traces(self, call: str) -> bool:
        """Whether the call would be in the profile, had it been made."""
        return self.report is not None and all(
            source.traced_calls is None or call in source.traced_calls
            for source in self.report.sources
        )

    def calls_to(self, call: str) -> int:
        rows = self.report.syscalls if self.report else []
        return sum(row.calls for row in rows if row.name == call)


@dataclass(frozen=True)
class Side:
    path: str
    runs: list[RunFigures]
    warnings: list[str] = field(default_factory=list)

    @property
    def reports(self) -> list[Report]:
        return [run.report for run in self.runs if run.report]

    def summary(self) -> SideSummary:
        return SideSummary(
            path=self.path,
            runs=len(self.runs),
            hosts=sorted({run.host for run in self.runs}),
            tracers=sorted({run.tracer for run in self.runs}),
        )


def caveats(before: Side, after: Side) -> Iterator[str]:
    first, second = before.summary(), after.summary()
    for what, one, other in (
        ("hosts", first.hosts, second.hosts),
        ("tracers", first.tracers, second.tracers),
    ):
        if len({*one, *other}) > 1:
            yield (
                f"the {what} differ, which alone can change any figure or finding: "
                f"{' and '.join(one)} before, {' and '.join(other)} after."
            )
    for side in before, after:
        yield from side.warnings
        for report in side.reports:
            yield from report.warnings
        if any(report.lost for report in side.reports):
            yield f"the tracer lost events in {side.path}, so its figures may be too low."
        if any(report.sampling for report in side.reports):
            yield (
                f"{side.path} was recorded under a budget, so its calls are estimates, and it may "
                "have missed a finding."
            )
