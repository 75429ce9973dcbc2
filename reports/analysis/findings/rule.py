"""How a rule is declared. The exporter's labels and the order of the findings follow from it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from loopprof.collectors.model.profile import Source
from loopprof.reports.analysis.findings.scene import Scene
from loopprof.reports.loop_model import Finding, Severity


@dataclass(kw_only=True)
class Fault:
    """What a rule found."""

    pid: int | None
    summary: str
    evidence: dict[str, float | str | None]
    advice: str
    # For a rule that has both severities.
    is_critical: bool = False


@dataclass(frozen=True)
class Rule:
    id: str
    find: Callable[[Scene], Iterator[Fault]]
    # Measures that the recording must have.
    needs: tuple[str, ...]
    # Mildest first.
    severities: tuple[Severity, ...] = ("warning",)
    # The findings that, in the same process, follow from this one.
    explains: tuple[str, ...] = ()

    def can_check(self, source: Source) -> bool:
        return all(map(source.measures, self.needs))

    def findings(self, scene: Scene) -> Iterator[Finding]:
        for fault in self.find(scene) if self.can_check(scene.source) else ():
            yield Finding(
                id=self.id,
                severity=self.severities[-1 if fault.is_critical else 0],
                pid=fault.pid,
                summary=fault.summary,
                evidence=fault.evidence,
                advice=fault.advice,
            )
