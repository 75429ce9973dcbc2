"""Tells which long iterations are a loop's stalls, and of what kind."""

from loopprof.collectors.model.stalls import Frame, StallRecord
from loopprof.reports.analysis.loops import LoopThreads
from loopprof.reports.loop_model import StackFrame, Stall


def _frame(frame: Frame, functions: dict[Frame, str]) -> StackFrame:
    return StackFrame(
        function=functions.get(frame),
        module=frame.module or None,
        build_id=frame.build_id or None,
        offset=frame.offset,
    )


def stall_of(record: StallRecord, loop: LoopThreads) -> Stall:
    shares_ns = record.shares_ns
    return Stall(
        pid=record.pid,
        tid=record.tid,
        name=next((each.name for each in loop.threads if each.tid == record.tid), loop.name),
        at=loop.source.clock_time(record.start_ns),
        duration_ns=record.duration_ns,
        ongoing=record.ongoing,
        kind=record.kind,
        cpu_ns=shares_ns["computing"],
        blocked_ns=shares_ns["blocked"],
        run_delay_ns=shares_ns["waiting-to-run"],
        call=record.call,
        call_ns=record.call_ns,
        object=record.object,
        stack=[_frame(frame, loop.source.functions) for frame in record.stack],
        stack_cut=record.stack_cut,
        fatal=record.fatal,
    )


def culprit_of(stall: Stall) -> str | None:
    """Its longest call, if that took most of it."""
    return stall.call if (stall.call_ns or 0) > stall.duration_ns / 2 else None


def stall_cause(stall: Stall) -> str:
    """Such as `blocked in fsync on /var/log/app.log`."""
    cause = stall.kind.replace("-", " ")
    if stall.kind == "backlog":
        return "working through a backlog"
    if stall.kind == "waiting-to-run" and stall.cpu_ns > stall.duration_ns / 4:
        return "computing and waiting to run"
    if culprit_of(stall):
        cause = "running" if stall.kind == "computing" else cause
        return f"{cause} in {stall.call}" + (f" on {stall.object}" if stall.object else "")
    return cause


def stalls_of(loops: list[LoopThreads]) -> list[Stall]:
    """Worst first. The loops are those of one recording."""
    stalls = [
        stall_of(each, loop) for loop in loops for each in loop.stalls if loop.is_held_by(each)
    ]
    return sorted(stalls, key=lambda stall: -stall.duration_ns)
