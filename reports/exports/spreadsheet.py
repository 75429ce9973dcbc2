"""The flat profile as CSV: a row for each call, or for each group and call."""

import csv
import io
from collections.abc import Iterator

from msgspec.structs import asdict

from loopprof.collectors.words import printable
from loopprof.reports.model import Cpu, Report, Syscall
from loopprof.reports.text.flat_tables import TRACER_LABEL, user_space_label


def inert(text: str) -> str:
    """Keeps a spreadsheet from running the text as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _rows(cpu: Cpu, syscalls: list[Syscall], user_label: str) -> Iterator[dict[str, object]]:
    for call in syscalls:
        errors = None if call.errors is None else sum(call.errors.values())
        yield asdict(call) | {"name": inert(call.name), "role": inert(call.role), "errors": errors}
    if cpu.user_ns is not None:
        column = "cpu_ns" if cpu.tracer_ns is None else "corrected_cpu_ns"
        yield {"name": user_label, column: cpu.user_ns}
    if cpu.tracer_ns is not None:
        margin_ns = cpu.tracer_margin_ns
        yield {"name": TRACER_LABEL, "corrected_cpu_ns": cpu.tracer_ns, "cpu_margin_ns": margin_ns}


def as_csv(report: Report) -> str:
    group_columns = [] if report.groups is None else ["host", "pid", "tid", "group"]
    text = io.StringIO()
    writer = csv.DictWriter(text, [*group_columns, *Syscall.__struct_fields__], lineterminator="\n")
    writer.writeheader()
    user_label = user_space_label(report)
    if report.groups is None:
        writer.writerows(_rows(report.cpu, report.syscalls, user_label))
    for group in report.groups or []:
        host = inert(report.sources[group.source].label)
        identity = {"host": host, "pid": group.pid, "tid": group.tid, "group": inert(group.name)}
        writer.writerows(row | identity for row in _rows(group.cpu, group.syscalls, user_label))
    return text.getvalue()
