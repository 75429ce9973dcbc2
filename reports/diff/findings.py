"""Which findings came or went between two sides."""

from collections import Counter

from loopprof.reports.diff.model import FindingChange, FindingStatus
from loopprof.reports.model import Report


def _runs_with_each(reports: list[Report]) -> Counter[str]:
    # Process ids change from run to run, so only the kind of a finding carries over.
    return Counter(id for report in reports for id in {finding.id for finding in report.findings})


def _status(share_before: float, share_after: float) -> FindingStatus:
    if share_before > 0.5 and share_after > 0.5:
        return "stayed"
    if share_after > 0.5 and not share_before:
        return "came"
    if share_before > 0.5 and not share_after:
        return "went"
    return "sometimes"


def finding_changes(before: list[Report], after: list[Report]) -> list[FindingChange]:
    """Empty if a side was not traced, since it then could have had any finding."""
    if not (before and after):
        return []
    runs_before, runs_after = _runs_with_each(before), _runs_with_each(after)
    latest = {finding.id: finding for report in before + after for finding in report.findings}
    return [
        FindingChange(
            id=id,
            severity=finding.severity,
            summary=finding.summary,
            runs_before=runs_before[id],
            runs_after=runs_after[id],
            status=_status(runs_before[id] / len(before), runs_after[id] / len(after)),
        )
        for id, finding in latest.items()
    ]
