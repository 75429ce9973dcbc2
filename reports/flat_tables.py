"""Lays out the flat profile and the summary by role."""

from loopprof.reports.document import Table
from loopprof.reports.model import Cpu, Report, Syscall
from loopprof.reports.words import count, duration, percent, ratio


def user_space_label(report: Report) -> str:
    traced_all = all(source.traced_calls is None for source in report.sources)
    return "[user space]" if traced_all else "[user space and other calls]"


def _whole_ns(cpu: Cpu) -> int:
    """What the rows add up to."""
    return (cpu.total_ns or cpu.syscall_ns or 0) + (cpu.unexplained_ns or 0)


def _call_cells(call: Syscall, self_ns: int | None) -> list[str]:
    return [
        count(call.calls),
        count(None if call.errors is None else sum(call.errors.values())),
        duration(ratio(self_ns, call.calls)),
        duration(call.wall_p50_ns),
        duration(call.wall_p99_ns),
        duration(call.blocked_ns),
        call.name,
    ]


def flat_table(cpu: Cpu, syscalls: list[Syscall], user_label: str) -> Table:
    by_cpu = cpu.syscall_ns is not None
    entries = []
    for call in syscalls:
        self_ns = call.cpu_ns if by_cpu else call.wall_ns
        entries.append((self_ns or 0, _call_cells(call, self_ns)))
    if cpu.user_ns is not None:
        entries.append((cpu.user_ns, [""] * 6 + [user_label]))
    entries.sort(key=lambda entry: -entry[0])

    whole_ns = sum(self_ns for self_ns, _ in entries)
    rows, cumulative_ns = [], 0
    for self_ns, cells in entries:
        cumulative_ns += self_ns
        share = percent(ratio(self_ns, whole_ns))
        rows.append([share, duration(cumulative_ns), duration(self_ns), *cells])
    time = "cpu" if by_cpu else "wall"
    columns = [f"% {time}", "cumulative", "self", "calls", "errors", f"{time}/call", "p50", "p99"]
    return Table([*columns, "blocked", "name"], rows)


def role_table(report: Report) -> Table:
    whole_ns = _whole_ns(report.cpu)
    rows = [
        [
            percent(ratio(role.cpu_ns, whole_ns)),
            duration(role.cpu_ns),
            count(role.calls),
            count(ratio(role.calls * 1e9, report.duration_ns)),
            duration(role.blocked_ns),
            duration(role.wall_ns),
            role.name,
        ]
        for role in report.roles
    ]
    return Table(["% cpu", "cpu", "calls", "calls/s", "blocked", "wall", "role"], rows)
