"""Sets two sides against each other: each figure, the findings, and what got worse."""

import statistics
from collections.abc import Iterator, Sequence

from loopprof.reports.diff import units
from loopprof.reports.diff.findings import finding_changes
from loopprof.reports.diff.functions import function_changes
from loopprof.reports.diff.judging import LEAST_COMPARABLE_RATE, Judge, fell_silent
from loopprof.reports.diff.model import DIFF_FORMAT, Diff, Means, Row
from loopprof.reports.diff.quantities import Reading, quantities_of
from loopprof.reports.diff.sides import Side, caveats
from loopprof.reports.diff.significance import tests_of
from loopprof.reports.diff.units import REPLY, REQUEST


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
    work = [units.units_of(side, per) for side in sides] if per else None

    def pair(read: Reading, divisors: list[list[float]]) -> tuple[list[float], list[float]]:
        return _values(read, before, divisors[0]), _values(read, after, divisors[1])

    quantities = list(quantities_of(before.runs + after.runs))
    compared = {q: pair(q.read, (work or seconds) if q.accumulates else ones) for q in quantities}
    tests = tests_of(compared)
    return [
        Row(
            scope=q.scope,
            name=q.name,
            quantity=q.quantity,
            per_second=_means(pair(q.read, seconds)) if q.accumulates else None,
            per_unit=_means(values) if q.accumulates and work else None,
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


def _judged_unit(before: Side, after: Side, per: str | None) -> str | None:
    if per is None or not units.is_rare(before, after, per):
        return per
    return None if units.is_rare(before, after, REQUEST) else REQUEST


def _notes(judge: Judge, per: str | None, answers_less: bool) -> Iterator[str]:
    if excuse := judge.cpu_excuse():
        yield f"The rise in CPU is no regression: {excuse}."
    if judge.met_a_neighbour:
        yield (
            "The server was short of CPU after the change. A busy machine would explain that, so "
            "in single runs it is no regression by itself, and latency and CPU get more room."
        )
    if fell_silent(judge.before, judge.after):
        yield "The server answered no request after the change, so its other figures mean little."
    elif answers_less:
        yield (
            "The server answered under half as many requests a second after the change, so "
            "nothing counts as better. Either it is slower, or it had less load."
        )
    elif per is None and not units.is_rare(judge.before, judge.after, REQUEST):
        yield "Both sides have requests, so --per request would compare the cost of each."


def compare(
    before: Side, after: Side, per: str | None = None, threshold: float | None = None
) -> Diff:
    """`threshold` is the fraction by which a figure may worsen before that is a regression."""
    if per is None and all(run.replies for run in before.runs + after.runs):
        per = REPLY
    if per == REQUEST and fell_silent(before, after):
        per = None
    rows = _rows(before, after, per)
    warnings = [*caveats(before, after), *units.failed_call_caveats(before, after, per)]
    judged_per, judged_rows = _judged_unit(before, after, per), rows
    if per and judged_per != per:
        warnings.append(units.rare_unit_caveat(before, after, per, judged_per))
        judged_rows = _rows(before, after, judged_per)
    findings = finding_changes(before.reports, after.reports)
    judge, reverse = Judge.both_ways(before, after, judged_rows, findings, judged_per, threshold)
    regressions, improvements = judge.worse(), reverse.worse()
    rate_before, rate_after = judge.means.get("request_rate", (0, 0))
    answers_less = rate_after < LEAST_COMPARABLE_RATE * rate_before
    if answers_less or fell_silent(before, after):
        improvements = []
    return Diff(
        format=DIFF_FORMAT,
        before=before.summary(),
        after=after.summary(),
        per=per,
        threshold=judge.threshold,
        warnings=list(dict.fromkeys(warnings)),
        rows=rows,
        findings=findings,
        regressions=regressions,
        improvements=improvements,
        verdict="worse" if regressions else "better" if improvements else "same",
        judged_per=judged_per,
        notes=list(_notes(judge, per, answers_less)),
        functions=function_changes(before, after, judged_per),
    )
