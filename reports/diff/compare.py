"""Sets two sides against each other: each figure, the findings, and what got worse."""

import statistics
from collections.abc import Iterator, Sequence

from loopprof.collectors.errors import UsageError
from loopprof.collectors.words import percent
from loopprof.reports.diff.findings import finding_changes
from loopprof.reports.diff.model import DIFF_FORMAT, Diff, Means, Row
from loopprof.reports.diff.quantities import Reading, quantities_of
from loopprof.reports.diff.sides import Side, caveats
from loopprof.reports.diff.significance import tests_of

REPLY = "reply"
_HIGHER_IS_BETTER = {"reply_rate"}
# More calls are no worse if they cost no more, and one run's tail is too noisy to fail a build.
_JUDGED = {"cpu_ns", "reply_rate", "error_fraction", "latency_mean_ns"}
_MOST_FAILED_SHARE_GAP = 0.05


def _calls_in(per: str) -> set[str]:
    return set(per.replace(",", " ").split())


def _units(side: Side, per: str) -> list[float]:
    """The work that each run did. Of several calls, as in accept4,accept, any will do."""
    units: list[float] = []
    for run in side.runs:
        if per == REPLY:
            units.append(run.replies or 0)
        else:
            units.append(sum(map(run.calls_to, _calls_in(per))))
    if all(units):
        return units
    if per == REPLY:
        raise UsageError(
            f"{side.path} has no count of replies. Give --per a call, such as accept4."
        )
    made = sorted({call.name for report in side.reports for call in report.syscalls})
    choices = f"Its calls are {', '.join(made)}." if made else "It was not traced."
    raise UsageError(f"--per {per}: a run of {side.path} has no such call. {choices}")


def _unit_caveats(before: Side, after: Side, per: str | None) -> Iterator[str]:
    """A loop that drains its listener ends each phase with an accept that does no work."""
    shares = []
    for side in before, after:
        calls = [call for report in side.reports for call in report.syscalls]
        calls = [call for call in calls if call.name in _calls_in(per or "")]
        if not calls or any(call.errors is None for call in calls):
            return
        failed = sum(sum((call.errors or {}).values()) for call in calls)
        shares.append(failed / sum(call.calls for call in calls))
    if abs(shares[0] - shares[1]) > _MOST_FAILED_SHARE_GAP:
        yield (
            f"--per counts failed calls as work, and {percent(shares[0])}% of {per} failed before "
            f"and {percent(shares[1])}% after. Give it a call that is made once for each request."
        )


def _values(read: Reading, side: Side, divisors: Sequence[float]) -> list[float]:
    """Empty if any run lacks the figure: the rest might not be typical."""
    values = []
    for run, divisor in zip(side.runs, divisors, strict=True):
        if (value := read(run)) is None:
            return []
        values.append(value / divisor)
    return values


def _means(pair: tuple[list[float], list[float]]) -> Means:
    return Means(*(statistics.fmean(values) if values else None for values in pair))


def _rows(before: Side, after: Side, per: str | None) -> list[Row]:
    sides = before, after
    ones = [[1.0] * len(side.runs) for side in sides]
    seconds = [[run.duration_ns / 1e9 for run in side.runs] for side in sides]
    units = [_units(side, per) for side in sides] if per else None

    def pair(read: Reading, divisors: list[list[float]]) -> tuple[list[float], list[float]]:
        return _values(read, before, divisors[0]), _values(read, after, divisors[1])

    quantities = list(quantities_of(before.runs + after.runs))
    compared = {q: pair(q.read, (units or seconds) if q.accumulates else ones) for q in quantities}
    tests = tests_of(compared)
    return [
        Row(
            scope=q.scope,
            name=q.name,
            quantity=q.quantity,
            per_second=_means(pair(q.read, seconds)) if q.accumulates else None,
            per_unit=_means(values) if q.accumulates and units else None,
            compared=(means := _means(values)),
            change=change_of(means),
            tests=tests.get(q),
        )
        for q, values in compared.items()
        if any(values)
    ]


def change_of(means: Means) -> float | None:
    if means.before is None or means.after is None:
        return None
    if not means.before:
        return None if means.after else 0.0
    return means.after / means.before - 1


def is_judged(row: Row) -> bool:
    """Whether the row can be a regression."""
    known = row.compared.before is not None and row.compared.after is not None
    return known and row.scope == "overall" and row.quantity in _JUDGED


def _regressed(row: Row, threshold: float) -> bool:
    before, after = row.compared.before or 0, row.compared.after or 0
    if row.tests and not row.tests.significant:
        return False
    worse_by = before - after if row.quantity in _HIGHER_IS_BETTER else after - before
    return worse_by > threshold * before


def compare(before: Side, after: Side, per: str | None = None, threshold: float = 0.05) -> Diff:
    """`threshold` is the fraction by which a figure may worsen before that is a regression."""
    if per is None and all(run.replies for run in before.runs + after.runs):
        per = REPLY
    rows = _rows(before, after, per)
    findings = finding_changes(before.reports, after.reports)
    regressions = [row.quantity for row in rows if is_judged(row) and _regressed(row, threshold)]
    # One tracer may see a fault that another cannot.
    if before.summary().tracers == after.summary().tracers:
        regressions += [finding.id for finding in findings if finding.status == "came"]
    return Diff(
        format=DIFF_FORMAT,
        before=before.summary(),
        after=after.summary(),
        per=per,
        threshold=threshold,
        warnings=list(dict.fromkeys([*caveats(before, after), *_unit_caveats(before, after, per)])),
        rows=rows,
        findings=findings,
        regressions=regressions,
    )
