"""The tables that only a page has, because they are of use when they can be sorted."""

from loopprof.collectors.words import UNKNOWN, Rounded, count, duration, percent, ratio
from loopprof.reports.analysis.stalls import stall_cause
from loopprof.reports.loop_model import Stall
from loopprof.reports.model import Group, Report
from loopprof.reports.text.document import Table


def _start(stall: Stall) -> str:
    if stall.at is None:
        return UNKNOWN
    return Rounded(stall.at.astimezone().time().isoformat("milliseconds"), stall.at.timestamp())


def stall_table(stalls: list[Stall]) -> Table:
    rows = [
        [
            _start(stall),
            Rounded("over " * stall.ongoing + duration(stall.duration_ns), stall.duration_ns),
            duration(stall.cpu_ns),
            duration(stall.blocked_ns),
            duration(stall.run_delay_ns),
            stall_cause(stall),
            f"{stall.name} ({stall.tid})",
        ]
        for stall in stalls
    ]
    columns = ["at", "length", "cpu", "blocked", "cpu wait", "cause", "thread"]
    return Table(columns, rows, word_columns=2)


def _group_row(report: Report, group: Group) -> list[str]:
    calls = sum(call.calls for call in group.syscalls)
    number = group.tid or group.pid
    return [
        percent(ratio(group.cpu.total_ns, report.cpu.total_ns)),
        duration(group.cpu.total_ns),
        duration(group.cpu.user_ns),
        duration(group.cpu.syscall_ns),
        Rounded("~" * bool(report.sampling and calls) + count(calls), calls),
        group.syscalls[0].name if group.syscalls else "",
        group.name if number is None else f"{group.name} ({number})",
    ]


def group_table(report: Report, groups: list[Group]) -> Table:
    columns = ["% cpu", "cpu", "outside calls", "in calls", "calls", "costliest call", "name"]
    return Table(columns, [_group_row(report, group) for group in groups], word_columns=2)
