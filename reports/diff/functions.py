"""The functions whose CPU grew or shrank by more than sampling could explain."""

import math
from collections import defaultdict
from dataclasses import dataclass
from posixpath import basename

from loopprof.reports.analysis.code.names import KERNEL
from loopprof.reports.diff import units
from loopprof.reports.diff.model import FunctionChange, Means
from loopprof.reports.diff.sides import Side
from loopprof.reports.function_model import Function

MAX_CHANGES = 20
# Of the CPU of the costlier side.
_LEAST_CHANGE = 0.02
_STANDARD_ERRORS = 3.5


@dataclass
class _Cost:
    """For each unit of work, as a mean of the runs."""

    function: Function
    ns: float = 0
    samples: int = 0


_Costs = dict[tuple[str, str], _Cost]


def _costs(side: Side, per: str | None) -> tuple[_Costs, float, int]:
    """With their sum and its samples. A release may move a function's line, and its folder."""
    divisors = units.units_of(side, per) if per else [run.duration_ns / 1e9 for run in side.runs]
    costs: _Costs = {}
    sums: defaultdict[str, float] = defaultdict(float)
    for report, divisor in zip(side.reports, divisors, strict=True):
        for each in report.functions or ():
            sums["ns"] += each.self_ns / divisor / len(divisors)
            sums["samples"] += each.self_samples
            module = basename(each.module or "")
            # The calls have their own table, and an offset means nothing in another build.
            if each.module == KERNEL or each.name.startswith(("[", f"{module}+")):
                continue
            cost = costs.setdefault((each.name, module), _Cost(each))
            cost.ns += max(each.own_ns, each.self_ns) / divisor / len(divisors)
            cost.samples += max(each.own_samples, each.self_samples)
    return costs, sums["ns"], round(sums["samples"])


def function_changes(before: Side, after: Side, per: str | None) -> list[FunctionChange] | None:
    """Greatest growth first. None unless every run has stacks."""
    runs = before.runs + after.runs
    if not all(run.report and run.report.functions is not None for run in runs):
        return None
    old, old_ns, old_samples = _costs(before, per)
    new, new_ns, new_samples = _costs(after, per)
    changes = []
    for key, known in (old | new).items():
        was, now = (costs.get(key, _Cost(known.function)) for costs in (old, new))
        # Each count of samples is Poisson, and is taken as one more so that 0 has an error too.
        error_ns = math.hypot(
            math.sqrt(was.samples + 1) * old_ns / max(old_samples, 1),
            math.sqrt(now.samples + 1) * new_ns / max(new_samples, 1),
        )
        least_ns = max(_STANDARD_ERRORS * error_ns, _LEAST_CHANGE * max(old_ns, new_ns))
        if abs(now.ns - was.ns) > least_ns:
            function = known.function
            changes.append(
                FunctionChange(
                    name=function.name,
                    module=function.module,
                    file=function.file,
                    line=function.line,
                    cpu_ns=Means(was.ns, now.ns),
                    growth_ns=now.ns - was.ns,
                    samples_before=was.samples,
                    samples_after=now.samples,
                )
            )
    greatest = sorted(changes, key=lambda each: -abs(each.growth_ns))[:MAX_CHANGES]
    return sorted(greatest, key=lambda each: -each.growth_ns)
