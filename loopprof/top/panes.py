"""What the live view shows of a moment: the report's tables, with what each row stands for."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from loopprof.collectors.words import UNKNOWN, count, duration, percent, plural, ratio
from loopprof.reports.analysis.flat import best_cpu_ns
from loopprof.reports.analysis.stalls import stall_cause
from loopprof.reports.loop_model import Finding, Listener, Loop
from loopprof.reports.model import Group, Report, Syscall
from loopprof.reports.text.document import Block, Table
from loopprof.reports.text.flat_tables import TRACER_LABEL, flat_table
from loopprof.reports.text.health_layout import listener_blocks, loop_blocks
from loopprof.reports.text.verdict_layout import all_clear
from loopprof.top.history import HISTORY_S, Second, SeenStall
from loopprof.top.watch import Moment

# The heading of the column that takes whatever width is spare.
SPARKLINE = "busy, by second"
_BARS = "▁▂▃▄▅▆▇█"
NO_BAR = "·"

Subject = Finding | Loop | Syscall | Group | Listener | SeenStall | None
Tone = Literal["plain", "good", "warning", "critical"]
SortKey = float | str | None


@dataclass
class PaneRow:
    # The same from one second to the next.
    identity: Hashable
    cells: list[str]
    subject: Subject = None
    # By heading, for the columns that sort.
    sort_keys: dict[str, SortKey] = field(default_factory=dict)
    tone: Tone = "plain"


@dataclass
class Pane:
    """Without columns it is prose, and each row is a label and a sentence or two."""

    name: str
    title: str
    rows: list[PaneRow]
    columns: list[str] = field(default_factory=list)
    word_columns: int = 1
    # What to say in place of no rows.
    absence: str = "none"


def _first_table(blocks: Iterable[Block]) -> Table:
    return next(block for block in blocks if isinstance(block, Table))


def _headings(table: Table, measure: str) -> list[str]:
    """A narrow screen drops the p50 that says what the p99 after it is of."""
    return [f"{measure} p99" if heading == "p99" else heading for heading in table.columns]


def _unscaled(title: str, report: Report) -> str:
    return f"{title} (counts as sampled, not scaled)" if report.sampling else title


def _estimate(report: Report, number: float | None) -> str:
    return f"~{count(number)}" if report.sampling and number else count(number)


def _per_s(report: Report, calls: Iterable[Syscall]) -> float | None:
    return ratio(sum(call.calls for call in calls) * 1e9, report.duration_ns)


def span_words(moment: Moment) -> str:
    seconds = moment.report.duration_ns / 1e9
    length = f"{seconds:,.0f} s" if seconds >= 0.95 else duration(moment.report.duration_ns)
    return f"all {length}" if moment.span is None else f"last {length}"


def target_words(moment: Moment, fallback: str) -> str:
    target = moment.report.sources[-1].target
    processes = target.processes
    # A cgroup outlasts the processes that it had at first.
    if target.cgroup or not processes:
        return fallback
    more = f" and {len(processes) - 1:,} more" if len(processes) > 1 else ""
    return f"{processes[0].name} (pid {processes[0].pid}){more}"


def totals_words(report: Report) -> str:
    calls = _estimate(report, _per_s(report, report.syscalls))
    cores = ratio(report.cpu.total_ns, report.duration_ns)
    cpu = UNKNOWN if cores is None else f"{percent(cores)}% of a core"
    corrected = "corrected" if report.correction and report.correction.applied else "not corrected"
    sampled = f", {percent(report.observed_fraction)}% sampled" if report.sampling else ""
    return f"{calls} calls/s, CPU {cpu}; {report.sources[-1].tracer}, {corrected}{sampled}"


def _verdict_rows(moment: Moment) -> Iterator[PaneRow]:
    report = moment.report
    seen: list[Hashable] = []
    for finding in report.findings:
        label = f"{finding.severity.capitalize()}: {finding.id}"
        # A process may have the same finding for several of its loops.
        seen.append((finding.id, finding.pid))
        identity = seen[-1], seen.count(seen[-1])
        cells = [label, f"{finding.summary} {finding.advice}"]
        yield PaneRow(identity, cells, finding, tone=finding.severity)
    if not report.findings:
        words = all_clear(report)
        yield PaneRow("clear", ["", words], tone="good" if words.startswith("No prob") else "plain")
    if report.lost:
        lost = ", ".join(f"{count(n)} {why.replace('_', ' ')}" for why, n in report.lost.items())
        yield PaneRow("lost", ["Incomplete", f"Lost: {lost}."], tone="warning")
    for notice in moment.notices:
        yield PaneRow(notice, ["Warning", notice], tone="warning")


def sparkline(loop: Loop, seconds: list[Second]) -> str:
    """On a fixed scale, from idle to always busy. A second that was not measured is a dot."""
    shares = (None if loop.reason else second.get(loop.tids[0]) for second in seconds)
    top = len(_BARS) - 1
    bars = (NO_BAR if share is None else _BARS[round(share * top)] for share in shares)
    return "".join(bars).rjust(HISTORY_S, NO_BAR)


def _loop_row(loop: Loop, moment: Moment) -> PaneRow:
    busy, *others = _first_table(loop_blocks([loop])).rows[0]
    sort_keys: dict[str, SortKey] = {
        "% busy": loop.utilization,
        "iterations": loop.iterations,
        "busy p99": loop.busy_p99_ns,
        "max": loop.busy_max_ns,
        "cpu wait": loop.run_delay_ns,
        "thread": f"{loop.name} {loop.tids[0]:10}",
    }
    stalled = any(seen.stall.ongoing and seen.stall.tid in loop.tids for seen in moment.stalls)
    cells = [sparkline(loop, moment.seconds), busy, *others]
    return PaneRow(loop.tids[0], cells, loop, sort_keys, "critical" if stalled else "plain")


def _loops(moment: Moment) -> Pane:
    pane = Pane("loops", _unscaled("Event loops", moment.report), [], absence="none seen")
    if loops := moment.report.loops:
        table = _first_table(loop_blocks(loops[:1]))
        pane.columns, pane.word_columns = [SPARKLINE, *_headings(table, "busy")], table.word_columns
        pane.rows = [_loop_row(loop, moment) for loop in loops]
    return pane


def _call_sort_keys(report: Report, name: str, call: Syscall | None) -> dict[str, SortKey]:
    if not call:
        self_ns = report.cpu.tracer_ns if name == TRACER_LABEL else report.cpu.user_ns
        return {"self": self_ns, "name": name}
    by_cpu = report.cpu.syscall_ns is not None
    self_ns = best_cpu_ns(call) if by_cpu else call.wall_ns
    return {
        "self": self_ns,
        "calls": call.calls,
        "errors": None if call.errors is None else sum(call.errors.values()),
        "cpu/call" if by_cpu else "wall/call": ratio(self_ns, call.calls),
        "p99": call.wall_p99_ns,
        "blocked": call.blocked_ns,
        "name": name,
    }


def _calls(report: Report) -> Pane:
    table = flat_table(report, report.cpu, report.syscalls)
    calls = {call.name: call for call in report.syscalls}
    rows = []
    for cells in table.rows:
        name = cells[-1]
        call = calls.get(name)
        rows.append(PaneRow(name, cells, call, _call_sort_keys(report, name, call)))
    return Pane("calls", "Flat profile", rows, table.columns, absence="no calls")


def _group_row(report: Report, group: Group) -> PaneRow:
    calls = group.syscalls
    cores = ratio(group.cpu.total_ns, report.duration_ns)
    in_calls = ratio(group.cpu.syscall_ns, group.cpu.total_ns)
    in_calls = in_calls and min(in_calls, 1)
    known = all(call.errors is not None for call in report.syscalls)
    errors = sum(sum((call.errors or {}).values()) for call in calls) if known else None
    number = group.pid if group.tid is None else group.tid
    name = group.name if number is None else f"{group.name} ({number})"
    rate = _per_s(report, calls)
    cells = [
        percent(cores),
        percent(in_calls),
        _estimate(report, rate),
        _estimate(report, errors),
        calls[0].name if calls else UNKNOWN,
        name,
    ]
    sort_keys = {"% core": cores, "% in calls": in_calls, "calls/s": rate, "errors": errors}
    return PaneRow((group.pid, group.tid), cells, group, {**sort_keys, "name": name})


def _groups(moment: Moment) -> Pane:
    report = moment.report
    return Pane(
        "groups",
        "Threads" if moment.by == "thread" else "Processes",
        [_group_row(report, group) for group in report.groups or []],
        ["% core", "% in calls", "calls/s", "errors", "costliest", "name"],
        word_columns=2,
        absence="not told apart by this tracer" if report.groups is None else "none ran",
    )


def _listener_row(listener: Listener, cells: list[str], number: int) -> PaneRow:
    sort_keys: dict[str, SortKey] = {
        "accepted": listener.accepted,
        "wait p99": listener.accept_wait_p99_ns,
        "drops": listener.drops,
        "queue max": listener.queue_max,
        "address": listener.address,
    }
    tone: Tone = "critical" if listener.drops else "plain"
    return PaneRow((listener.address, number), cells, listener, sort_keys, tone)


def _listeners(report: Report) -> Pane:
    if not report.listeners:
        absence = "not measured" if report.listeners is None else "none"
        return Pane("listeners", "Listeners", [], absence=absence)
    table = _first_table(listener_blocks(report.listeners))
    title = _unscaled("Listeners", report)
    pairs = enumerate(zip(report.listeners, table.rows, strict=True))
    rows = [_listener_row(listener, cells, number) for number, (listener, cells) in pairs]
    return Pane("listeners", title, rows, _headings(table, "wait"), table.word_columns)


def _stall_row(seen: SeenStall) -> PaneRow:
    stall, record = seen.stall, seen.record
    cells = [
        f"{stall.at.astimezone():%H:%M:%S}" if stall.at else UNKNOWN,
        duration(stall.duration_ns) + (" so far" if stall.ongoing else ""),
        f"{stall.name} ({stall.tid})",
        stall_cause(stall),
    ]
    sort_keys: dict[str, SortKey] = {"at": record.start_ns, "lasted": stall.duration_ns}
    tone: Tone = "critical" if stall.ongoing else "plain"
    return PaneRow((record.tid, record.start_ns), cells, seen, sort_keys, tone)


def _stalls(moment: Moment) -> Pane:
    return Pane(
        "stalls",
        "Recent stalls",
        [_stall_row(seen) for seen in moment.stalls],
        ["at", "lasted", "thread", "cause"],
        word_columns=2,
        absence="not measured" if moment.report.stalls is None else "none seen",
    )


def panes_of(moment: Moment) -> list[Pane]:
    report = moment.report
    title = f"Verdict: {plural(len(report.findings), 'finding')}" if report.findings else "Verdict"
    return [
        Pane("verdict", title, list(_verdict_rows(moment))),
        _loops(moment),
        _calls(report),
        *([_groups(moment)] if moment.by else []),
        _listeners(report),
        _stalls(moment),
    ]
