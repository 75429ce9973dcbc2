"""Which findings came or went between two sides."""

from collections.abc import Iterator

from loopprof.reports.diff.model import FindingChange, FindingStatus
from loopprof.reports.model import Report


def _found(report: Report) -> Iterator[tuple[str, tuple[str, str]]]:
    """Ids, with a severity and a summary. One that is folded under its cause is still there."""
    for finding in report.findings:
        yield from ((each.id, (finding.severity, each.summary)) for each in finding.consequences)
    yield from ((each.id, (each.severity, each.summary)) for each in report.findings)


def _skips(reports: list[Report], id: str) -> list[str]:
    """The reason in each run that did not check for it."""
    checks = (check for report in reports for check in report.checks if check.id == id)
    return [check.reason or "" for check in checks if check.status == "skipped"]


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
    sides = before, after
    # Process ids change from run to run, so only the kind of a finding carries over.
    found = [[dict(_found(report)) for report in side] for side in sides]
    latest = {id: words for side in found for run in side for id, words in run.items()}
    changes = []
    for id, (severity, summary) in latest.items():
        runs = [sum(id in run for run in side) for side in found]
        skips = [_skips(side, id) for side in sides]
        checked = [len(side) - len(own) for side, own in zip(sides, skips, strict=True)]
        status: FindingStatus = "unchecked"
        if all(checked):
            status = _status(runs[0] / checked[0], runs[1] / checked[1])
        changes.append(
            FindingChange(
                id=id,
                severity=severity,
                summary=summary,
                runs_before=runs[0],
                runs_after=runs[1],
                status=status,
                reason=None if all(checked) else skips[checked.index(0)][0],
            )
        )
    return changes
