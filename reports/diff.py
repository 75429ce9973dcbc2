"""Sets two sides against each other: each figure, the findings, and what got worse."""

import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from loopprof.collectors.errors import UsageError
from loopprof.reports.diff_findings import finding_changes
from loopprof.reports.diff_model import DIFF_FORMAT, Diff, Means, Row, Scope
from loopprof.reports.diff_sides import Sample, Side, caveats
from loopprof.reports.flat import ROLES, sum_known
from loopprof.reports.model import Syscall
from loopprof.reports.significance import tests_of

REPLY = "reply"
# kevent both waits and registers, so only the sum of the two roles compares with epoll.
WAIT_AND_CONTROL = "wait+control"
_HIGHER_IS_BETTER = {"reply_rate"}
# More calls are no worse if they cost no more, and one run's tail is too noisy to fail a build.
_JUDGED = {"cpu_ns", "reply_rate", "error_fraction", "latency_mean_ns"}

Reading = Callable[[Sample], float | None]


@dataclass(frozen=True)
class _Quantity:
    scope: Scope
    name: str
    quantity: str
    read: Reading
    # It grows with the length of the run, and so must be divided by time or by work.
    accumulates: bool = True


def _sum_over(names: list[str], field: str, sample: Sample) -> float | None:
    """A call that a tracer did not watch is unknown, where one that was not made is zero."""
    if not sample.report:
        return None
    rows = [row for row in sample.report.syscalls if row.name in names]
    if not rows and not any(map(sample.traces, names)):
        return None
    return sum_known(getattr(row, field) for row in rows)


def _time_field(calls: list[Syscall]) -> str:
    """The best measure of cost that every run has."""
    for field in "corrected_cpu_ns", "cpu_ns":
        if all(getattr(call, field) is not None for call in calls):
            return field
    return "wall_ns"


def _total_calls(sample: Sample) -> float | None:
    """Unknown if the tracer watched only some."""
    report = sample.report
    if not report or any(source.traced_calls is not None for source in report.sources):
        return None
    return sum(row.calls for row in report.syscalls)


def _call_quantities(samples: list[Sample]) -> Iterator[_Quantity]:
    calls = [call for sample in samples if sample.report for call in sample.report.syscalls]
    time_field = _time_field(calls)
    costs = Counter[str]()
    for call in calls:
        costs[call.name] += getattr(call, time_field) or 0
    names = [name for name, _ in costs.most_common()]
    role_of = {call.name: call.role for call in calls}
    by_role = {role: [name for name in names if role_of[name] == role] for role in ROLES}
    groups: list[tuple[Scope, str, list[str]]] = [("role", *item) for item in by_role.items()]
    groups.insert(2, ("role", WAIT_AND_CONTROL, by_role["wait"] + by_role["control"]))
    groups += [("call", name, [name]) for name in names]
    for scope, name, members in groups:
        for field in ("calls", time_field) if members else ():
            yield _Quantity(scope, name, field, partial(_sum_over, members, field))


def _client_figure(name: str, sample: Sample) -> float | None:
    return sample.client.get(name)


def _quantities(samples: list[Sample]) -> Iterator[_Quantity]:
    for name in dict.fromkeys(name for sample in samples for name in sample.client):
        yield _Quantity("overall", "client", name, partial(_client_figure, name), accumulates=False)
    yield _Quantity("overall", "server", "cpu_ns", lambda sample: sample.cpu_ns)
    yield _Quantity("overall", "server", "calls", _total_calls)
    yield from _call_quantities(samples)


def _units(side: Side, per: str) -> list[float]:
    """The work that each run did. Of several calls, as in accept4,accept, any will do."""
    units: list[float] = []
    for sample in side.samples:
        if per == REPLY:
            units.append(sample.replies or 0)
        else:
            units.append(sum(map(sample.calls_to, per.split(","))))
    if all(units):
        return units
    if per == REPLY:
        raise UsageError(
            f"{side.path} has no count of replies. Give --per a call, such as accept4."
        )
    made = sorted({call.name for report in side.reports for call in report.syscalls})
    choices = f"Its calls are {', '.join(made)}." if made else "It was not traced."
    raise UsageError(f"--per {per}: a run of {side.path} has no such call. {choices}")


def _values(read: Reading, side: Side, divisors: Sequence[float]) -> list[float]:
    """Empty if any run lacks the figure: the rest might not be typical."""
    values = []
    for sample, divisor in zip(side.samples, divisors, strict=True):
        if (value := read(sample)) is None:
            return []
        values.append(value / divisor)
    return values


def _means(pair: tuple[list[float], list[float]]) -> Means:
    return Means(*(statistics.fmean(values) if values else None for values in pair))


def _rows(before: Side, after: Side, per: str | None) -> list[Row]:
    sides = before, after
    ones = [[1.0] * len(side.samples) for side in sides]
    seconds = [[sample.duration_ns / 1e9 for sample in side.samples] for side in sides]
    units = [_units(side, per) for side in sides] if per else None

    def pair(read: Reading, divisors: list[list[float]]) -> tuple[list[float], list[float]]:
        return _values(read, before, divisors[0]), _values(read, after, divisors[1])

    quantities = list(_quantities(before.samples + after.samples))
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
    if per is None and all(sample.replies for sample in before.samples + after.samples):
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
        warnings=list(dict.fromkeys(caveats(before, after))),
        rows=rows,
        findings=findings,
        regressions=regressions,
    )
