"""The flat profile as CSV: a row for each call, or for each group and call."""

import csv
import io
from collections.abc import Iterator

from msgspec.structs import asdict

from loopprof.collectors.words import printable, ratio
from loopprof.reports.analysis.flat import best_cpu_ns, sum_known
from loopprof.reports.model import Cpu, Group, Report, Syscall
from loopprof.reports.text.flat_tables import TRACER_LABEL, user_space_label


def inert(text: str) -> str:
    """Keeps a spreadsheet from running the text as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _rows(
    cpu: Cpu, syscalls: list[Syscall], user_label: str, requests: int | None
) -> Iterator[dict[str, object]]:
    def per_request(cpu_ns: int | None) -> dict[str, object]:
        return {"cpu_per_request_ns": ratio(cpu_ns, requests)}

    for call in syscalls:
        errors = None if call.errors is None else sum(call.errors.values())
        cells = {"name": inert(call.name), "role": inert(call.role), "errors": errors}
        shares = {"calls_per_request": ratio(call.calls, requests)} | per_request(best_cpu_ns(call))
        yield asdict(call) | cells | shares
    if cpu.user_ns is not None:
        column = "cpu_ns" if cpu.tracer_ns is None else "corrected_cpu_ns"
        yield {"name": user_label, column: cpu.user_ns} | per_request(cpu.user_ns)
    if cpu.tracer_ns is not None:
        figures = {"corrected_cpu_ns": cpu.tracer_ns, "cpu_margin_ns": cpu.tracer_margin_ns}
        yield {"name": TRACER_LABEL, **figures} | per_request(cpu.tracer_ns)


def _requests_around(report: Report, group: Group) -> int | None:
    """Those of its host or its recording: a helper thread works for requests that it never sees."""
    origins = [report.sources[group.source]]
    if group.pid is None and group.host and group.name == group.host:
        origins = [origin for origin in report.sources if origin.host == group.host]
    return sum_known(origin.requests.count if origin.requests else None for origin in origins)


def as_csv(report: Report) -> str:
    group_columns = [] if report.groups is None else ["host", "pid", "tid", "group"]
    text = io.StringIO()
    writer = csv.DictWriter(text, [*group_columns, *Syscall.__struct_fields__], lineterminator="\n")
    writer.writeheader()
    user_label = user_space_label(report)
    if report.groups is None:
        requests = report.all_requests.count if report.all_requests else None
        writer.writerows(_rows(report.cpu, report.syscalls, user_label, requests))
    for group in report.groups or []:
        host = inert(report.sources[group.source].label)
        identity = {"host": host, "pid": group.pid, "tid": group.tid, "group": inert(group.name)}
        rows = _rows(group.cpu, group.syscalls, user_label, _requests_around(report, group))
        writer.writerows(row | identity for row in rows)
    return text.getvalue()
