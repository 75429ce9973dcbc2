"""The pages that open over the panes: the detail of a row, and help."""

from collections.abc import Iterator
from dataclasses import replace

import msgspec

from loopprof.collectors.words import UNKNOWN, count, duration, percent
from loopprof.reports.loop_model import Finding, Listener, Loop
from loopprof.reports.model import Group, Report, Syscall
from loopprof.reports.text.document import Block, Heading, Paragraph, Table
from loopprof.reports.text.flat_tables import flat_table
from loopprof.reports.text.health_layout import listener_blocks, loop_blocks, stall_blocks
from loopprof.reports.text.layout import group_blocks, lay_out
from loopprof.top.history import SeenStall
from loopprof.top.panes import Subject
from loopprof.top.watch import Moment

_KEYS = [
    ["Up, Down", "Move the cursor. Also j, k, Page Up, Page Down, Home and End"],
    ["Tab", "Go to the next pane, or with Shift the one before"],
    ["Enter", "Open the row: a finding's evidence, a stall's stack, a thread's calls"],
    ["s, r", "Sort the pane by its next column, or reverse it"],
    ["t", "Switch between calls, processes and threads"],
    ["l", "Cover the last 10 s, the last 60 s, all the time, or the last second"],
    ["z", "Give the pane the whole screen, and back"],
    ["a", "Read the whole report of that time, with its caveats"],
    ["p, Space", "Pause the screen. The recording goes on"],
    ["w", "Save all that was seen as a profile, for `loopprof report`"],
    ["q, Esc", "Go back. From the panes, q or Ctrl-C quits"],
]
_TERMS = [
    ["% busy", "Time outside the wait. Its bars run from 0 to 100%, the latest last"],
    ["busy p99", "Of one turn of the loop: how long a ready event goes unseen"],
    ["cpu wait", "Time that a loop had work, but no CPU"],
    ["self", "CPU charged inside the call. `blocked` is the rest of its time"],
    ["-  ~", "Not measured by this tracer; estimated under --budget"],
]
HELP: list[Block] = [
    Table(["key", "does"], _KEYS, word_columns=2),
    Table(["term", "means"], _TERMS, word_columns=2),
]


def _evidence_row(key: str, value: float | str | None) -> list[str]:
    if value is None or isinstance(value, str):
        text = value or UNKNOWN
    elif key.endswith("_ns"):
        text = duration(value)
    elif key.endswith(("share", "utilization")):
        text = f"{percent(value)}%"
    else:
        text = count(value) if isinstance(value, int) else f"{value:,.1f}"
    return [key.removesuffix("_ns").replace("_", " "), text]


def _stall(seen: SeenStall) -> Iterator[Block]:
    stall = seen.named()
    yield from stall_blocks(stall, max_frames=len(stall.stack))
    if not stall.stack:
        yield Paragraph("No stack was caught.")


def _finding(finding: Finding, moment: Moment) -> Iterator[Block]:
    yield Heading(f"{finding.severity.capitalize()}: {finding.id}")
    yield Paragraph(finding.summary)
    yield Heading("Advice")
    yield Paragraph(finding.advice)
    rows = [_evidence_row(key, value) for key, value in finding.evidence.items()]
    yield Table(["evidence", "value"], rows, word_columns=2)
    worst = finding.pid, finding.evidence.get("worst_ns")
    for seen in moment.stalls:
        if (seen.stall.pid, seen.stall.duration_ns) == worst:
            yield from _stall(seen)


def _counts(heading: str, counts: dict[str, int] | None) -> Iterator[Block]:
    if counts:
        yield Table(["count", heading], [[count(n), name] for name, n in counts.items()])


def _call(call: Syscall, report: Report) -> Iterator[Block]:
    yield Heading(f"{call.name} ({call.role})")
    table = flat_table(report, report.cpu, report.syscalls)
    yield replace(table, rows=[row for row in table.rows if row[-1] == call.name])
    figures = [duration(call.wall_ns), duration(call.wall_max_ns), count(call.bytes)]
    yield Table(["wall", "longest", "bytes"], [figures], word_columns=0)
    yield from _counts("error", call.errors)


def _listener(listener: Listener) -> Iterator[Block]:
    yield from listener_blocks([listener])
    yield Paragraph(f"Held by pid {', '.join(map(str, listener.pids)) or UNKNOWN}.")
    yield from _counts("cause of drop", listener.drops_by_cause)


def page_of(subject: Subject, moment: Moment) -> list[Block]:
    """A row that stands for nothing in particular opens the whole report."""
    match subject:
        case Finding():
            return list(_finding(subject, moment))
        case SeenStall():
            return list(_stall(subject))
        case Loop():
            return list(loop_blocks([subject]))
        case Syscall():
            return list(_call(subject, moment.report))
        case Group():
            return list(group_blocks(moment.report, subject))
        case Listener():
            return list(_listener(subject))
    return lay_out(_with_named_stalls(moment))


def _with_named_stalls(moment: Moment) -> Report:
    report = moment.report
    seen = {(each.stall.tid, each.stall.at): each for each in moment.stalls}
    stalls = report.stalls and [
        seen[stall.tid, stall.at].named() if (stall.tid, stall.at) in seen else stall
        for stall in report.stalls
    ]
    return msgspec.structs.replace(report, stalls=stalls, groups=None)
