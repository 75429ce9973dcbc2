"""Tells which long iterations are a loop's stalls, and of what kind."""

from loopprof.collectors.model.stalls import Frame, StallRecord
from loopprof.reports.analysis.loops import LoopThreads
from loopprof.reports.loop_model import StackFrame, Stall, StallKind

# With a socket transfer this often, an iteration is long because much was ready.
BACKLOG_TRANSFER_NS = 200_000


def _frame(frame: Frame, functions: dict[Frame, str]) -> StackFrame:
    return StackFrame(
        function=functions.get(frame),
        module=frame.module or None,
        build_id=frame.build_id or None,
        offset=frame.offset,
    )


def _stall(record: StallRecord, loop: LoopThreads) -> Stall:
    run_delay_ns = min(record.run_delay_ns, record.duration_ns)
    off_cpu_ns = min(max(record.off_cpu_ns, run_delay_ns), record.duration_ns)
    shares_ns: dict[StallKind, int] = {
        "computing": record.duration_ns - off_cpu_ns,
        "blocked": off_cpu_ns - run_delay_ns,
        "waiting-to-run": run_delay_ns,
    }
    kind = max(shares_ns, key=lambda kind: shares_ns[kind])
    if kind == "computing" and record.transfers * BACKLOG_TRANSFER_NS >= shares_ns[kind]:
        kind = "backlog"
    return Stall(
        pid=record.pid,
        tid=record.tid,
        name=loop.name,
        at=loop.source.clock_time(record.start_ns),
        duration_ns=record.duration_ns,
        ongoing=record.ongoing,
        kind=kind,
        cpu_ns=shares_ns["computing"],
        blocked_ns=shares_ns["blocked"],
        run_delay_ns=run_delay_ns,
        call=record.call,
        call_ns=record.call_ns,
        object=record.object,
        stack=[_frame(frame, loop.source.functions) for frame in record.stack],
        stack_cut=record.stack_cut,
    )


def culprit_of(stall: Stall) -> str | None:
    """Its longest call, if that took most of it."""
    return stall.call if (stall.call_ns or 0) > stall.duration_ns / 2 else None


def stall_cause(stall: Stall) -> str:
    """Such as `blocked in fsync on /var/log/app.log`."""
    cause = stall.kind.replace("-", " ")
    if stall.kind == "backlog":
        return "working through a backlog"
    if culprit_of(stall):
        cause = "blocked" if stall.kind == "blocked" else "running"
        return f"{cause} in {stall.call}" + (f" on {stall.object}" if stall.object else "")
    return cause


def stalls_of(loops: list[LoopThreads]) -> list[Stall]:
    """Worst first. The loops are those of one recording."""
    stalled = [loop for loop in loops if loop.stalls and loop.can_stall]
    stalls = [_stall(record, loop) for loop in stalled for record in loop.stalls]
    return sorted(stalls, key=lambda stall: -stall.duration_ns)
