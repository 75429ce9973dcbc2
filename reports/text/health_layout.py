"""Lays out the verdict, the loops, the listeners and the stalls."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath

from loopprof.collectors.words import UNKNOWN, Rounded, count, duration, percent, plural, ratio
from loopprof.reports.analysis.stalls import stall_cause
from loopprof.reports.loop_model import Finding, Listener, Loop, StackFrame, Stall
from loopprof.reports.model import Report, UnfinishedCall
from loopprof.reports.text import fleet
from loopprof.reports.text.document import Block, Heading, Paragraph, Table

MAX_FINDINGS = 8
# In a merged report, more than this are told once for each kind.
MAX_FINDINGS_APART = 3
MAX_LOOPS = 16
MAX_LISTENERS = 16
MAX_STALLS = 5
MAX_FRAMES = 12
# Where the main thread of an idle server sleeps while other threads or processes serve.
_SUPERVISING_CALLS = ("futex", "rt_sigsuspend", "wait4", "waitid")
_BARS = "▁▂▃▄▅▆▇█"
_SPARKLINE_COLUMNS = 20


def _held_main_thread(report: Report) -> UnfinishedCall | None:
    if any(loop.iterations for loop in report.loops):
        return None
    held = (
        call
        for call in report.unfinished_calls
        if call.before_start and call.tid == call.pid and call.role not in ("wait", "accept")
    )
    return next((call for call in held if call.call not in _SUPERVISING_CALLS), None)


def _computed_without_serving(report: Report) -> bool:
    listeners = report.listeners or []
    if any(loop.iterations for loop in report.loops) or any(each.accepted for each in listeners):
        return False
    return bool(listeners) and (report.cpu.total_ns or 0) > report.duration_ns / 2


def all_clear(report: Report, in_brief: bool = False) -> str:
    """`in_brief` leaves out the figures and names that differ from host to host."""
    if report.stalls is None:
        return "Not checked: this tracer records too little for any finding but fd-limit."
    if held := _held_main_thread(report):
        thread = "a main thread" if in_brief else f"{held.name} ({held.tid})"
        return (
            f"Cannot tell: no loop turned, and {thread} was inside {held.call} "
            "throughout. If that thread runs the loop, it is stalled."
        )
    if _computed_without_serving(report):
        return (
            "Cannot tell: the target computed throughout, but no loop turned and nothing was "
            "accepted. If the busy thread runs the loop, it is stalled."
        )
    if not report.loops:
        return "No event loop was seen, so there was none to check."
    words = "No problems found."
    if report.sampling:
        share = "time" if in_brief else f"{percent(report.observed_fraction)}%"
        words = f"Problems: none seen in the {share} observed."
    return words + (" Listeners could not be checked." if report.listeners is None else "")


def _finding(finding: Finding, extent: str = "", more: str = "") -> Iterator[Block]:
    yield Heading(f"{finding.severity.capitalize()}: {finding.id}{extent}", finding.severity)
    yield Paragraph(f"{finding.summary} {finding.advice}{more}")


def _merged_verdict(report: Report, max_findings: int) -> Iterator[Block]:
    """A fault tends to strike many hosts at once, and is then told once."""
    is_short = len(report.findings) <= min(max_findings, MAX_FINDINGS_APART)
    for worst, *rest in (
        [[each] for each in report.findings] if is_short else fleet.alike_findings(report)
    ):
        others = [finding.source for finding in rest if finding.source != worst.source]
        extent = f", in {len(set(others)) + 1:,} of {len(report.sources):,} recordings"
        more = f" Also on {fleet.labels(report, others)}." if others else ""
        if len(others) < len(rest):
            more += f" --format json has {len(rest) - len(others):,} more on that host."
        yield from _finding(worst, extent if others else "", more)
    # One host that could not be checked must not pass for healthy among the many that are.
    alike: defaultdict[str, list[int]] = defaultdict(list)
    for index, part in enumerate(fleet.parts(report)):
        if not part.findings:
            alike[all_clear(part, in_brief=True)].append(index)
    if alike:
        yield Heading("The other recordings" if report.findings else "Verdict")
    for words, indexes in alike.items():
        is_all = len(indexes) == len(report.sources)
        yield Paragraph(words if is_all else f"{fleet.labels(report, indexes)}: {words}")


def verdict(report: Report, max_findings: int = MAX_FINDINGS) -> Iterator[Block]:
    if fleet.is_merged(report):
        yield from _merged_verdict(report, max_findings)
        return
    if not report.findings:
        yield Heading("Verdict")
        yield Paragraph(all_clear(report))
    for finding in report.findings[:max_findings]:
        yield from _finding(finding)
    if (rest := len(report.findings) - max_findings) > 0:
        yield Paragraph(f"--format json has {plural(rest, 'more finding')}.")


def _decimal(value: float | None) -> str:
    return UNKNOWN if value is None else Rounded(f"{value:,.{0 if value >= 100 else 2}f}", value)


def loop_name(loop: Loop) -> str:
    if len(loop.tids) > 1:
        return f"{loop.name} ({loop.pid}, {len(loop.tids)} threads)"
    return f"{loop.name} ({loop.tids[0]})"


def _timing_row(loop: Loop) -> list[str]:
    return [
        percent(loop.utilization),
        count(loop.iterations),
        duration(loop.busy_p50_ns),
        duration(loop.busy_p99_ns),
        duration(loop.busy_max_ns),
        duration(loop.run_delay_ns),
        loop.mechanism,
        loop_name(loop),
    ]


def _work_row(loop: Loop, merged: bool) -> list[str]:
    idle_wakes = (loop.empty_wakes or 0) + (loop.timed_out_wakes or 0)
    file_calls = sum((side or {}).get("file", 0) for side in (loop.reads, loop.writes))
    file_io = f"{count(file_calls)} in {duration(loop.file_io_ns)}" if file_calls else "0"
    return [
        _decimal(loop.events_per_wake),
        percent(ratio(idle_wakes, loop.iterations)),
        _decimal(loop.control_calls_per_event),
        count(loop.eagain_calls),
        count(loop.accept_phases_per_s),
        _decimal(loop.connections_per_phase),
        Rounded(file_io, loop.file_io_ns),
        loop_name(loop) if merged else str(loop.tids[0]),
    ]


def loop_blocks(loops: list[Loop], max_loops: int = MAX_LOOPS) -> Iterator[Block]:
    shown = loops[:max_loops]
    merged = len({loop.source for loop in loops}) > 1
    yield Heading("Event loops" + (f", {max_loops} of {len(loops):,}" if loops != shown else ""))
    columns = ["% busy", "iterations", "busy p50", "p99", "max", "cpu wait", "waits in", "thread"]
    yield Table(columns, [_timing_row(loop) for loop in shown], word_columns=2)
    for reason in sorted({loop.reason for loop in shown if loop.reason}):
        yield Paragraph(f"Busy time is unknown where {reason}.")
    if rows := [_work_row(loop, merged) for loop in shown if loop.events]:
        columns = ["events/wake", "% empty", "ctl/event", "EAGAIN", "accept phases/s"]
        yield Table([*columns, "conns/phase", "file I/O", "thread"], rows)


def _sparkline(listener: Listener) -> str:
    depths = listener.queue_timeline
    step = -(-len(depths) // _SPARKLINE_COLUMNS)
    peaks = (max(depths[at : at + step]) for at in range(0, len(depths), step))
    full = max(listener.backlog, listener.queue_max, 1)
    return "".join(_BARS[peak * (len(_BARS) - 1) // full] for peak in peaks)


def listener_blocks(listeners: list[Listener], most: int | None = None) -> Iterator[Block]:
    rows = [
        [
            count(listener.accepted),
            duration(listener.accept_wait_p50_ns),
            duration(listener.accept_wait_p99_ns),
            count(listener.drops),
            count(listener.backlog),
            count(listener.queue_max),
            _sparkline(listener),
            listener.address,
        ]
        for listener in listeners[:most]
    ]
    columns = ["accepted", "wait p50", "p99", "drops", "backlog", "queue max", "queue", "address"]
    yield Heading(
        "Listeners" + (f", {most} of {len(listeners):,}" if len(rows) < len(listeners) else "")
    )
    yield Table(columns, rows, word_columns=2)


def _frame_name(frame: StackFrame) -> str:
    if frame.module is None:
        return "[JIT code]"
    module = PurePosixPath(frame.module).name
    return f"{frame.function} ({module})" if frame.function else f"{module}+{frame.offset:#x}"


def stall_blocks(stall: Stall, max_frames: int = MAX_FRAMES) -> Iterator[Block]:
    when = f" at {stall.at.astimezone().time().isoformat('milliseconds')}" if stall.at else ""
    length = duration(stall.duration_ns) + (" so far" if stall.ongoing else "")
    yield Heading(f"Stall of {length}{when} in {stall.name} ({stall.tid})")
    call = f" Its longest call was {stall.call}, {duration(stall.call_ns)}." if stall.call else ""
    cause = stall_cause(stall)
    yield Paragraph(
        f"{cause[0].upper()}{cause[1:]}. CPU {duration(stall.cpu_ns)}, blocked "
        f"{duration(stall.blocked_ns)}, waiting to run {duration(stall.run_delay_ns)}.{call}"
    )
    rows = [[str(n), _frame_name(frame)] for n, frame in enumerate(stall.stack[:max_frames])]
    if len(stall.stack) > max_frames:
        rows.append(["", f"[{plural(len(stall.stack) - max_frames, 'more frame')}]"])
    elif rows and stall.stack_cut:
        rows.append(["", "[cut: no frame pointer from here]"])
    if rows:
        yield Table(["frame", "function"], rows, sortable=False, name_columns=())


def loop_details(report: Report, max_loops: int = MAX_LOOPS) -> Iterator[Block]:
    if report.loops:
        yield from loop_blocks(report.loops, max_loops)
        if report.sampling:
            yield Paragraph("The loops' counts are those seen in the windows, and are not scaled.")


def distinct_stalls(report: Report) -> list[Stall]:
    """The worst of each cause, since a server tends to stall the same way again and again."""
    worst: dict[tuple[int | None, str], Stall] = {}
    for stall in report.stalls or []:
        process = None if fleet.is_merged(report) else stall.pid
        worst.setdefault((process, stall_cause(stall)), stall)
    return list(worst.values())


def details(report: Report) -> Iterator[Block]:
    yield from loop_details(report)
    if report.listeners:
        yield from listener_blocks(
            report.listeners, MAX_LISTENERS if fleet.is_merged(report) else None
        )
    for stall in distinct_stalls(report)[:MAX_STALLS]:
        yield from stall_blocks(stall)
