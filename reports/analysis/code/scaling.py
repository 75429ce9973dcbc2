"""Scales the samples to the time that was measured, so that every table agrees."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from loopprof.collectors.model.profile import Profile
from loopprof.collectors.model.samples import ON_CPU, Doing
from loopprof.collectors.model.stacks import CodeFrame, Stack
from loopprof.reports.analysis.flat import apportioned, best_cpu_ns
from loopprof.reports.loop_model import Loop
from loopprof.reports.model import Cpu, Syscall

NOT_SAMPLED = CodeFrame("native", "[not sampled]")
TRACER = "[tracer]"
CROSSING = "[entering and leaving calls]"
_USER_SPACE = ""
_OTHER_CALLS = "[other calls]"
_TRACER_NAMES = "bpf_prog_", "bpf_trace_run", "__bpf_trace_", "__traceiter_sys_"
_FAULT_NAMES = {"asm_exc_page_fault", "exc_page_fault", "do_mem_abort", "el0_da"}


@dataclass(slots=True)
class Scaled:
    """The samples of one thread in one stack. For time that had none, there is no thread."""

    user: Stack
    # What the kernel was doing: the name of a call, or words in brackets. Empty if nothing.
    entry: str
    kernel: Stack
    ns: int
    samples: int = 0
    source: int = 0
    pid: int | None = None
    tid: int | None = None


@lru_cache(maxsize=4096)
def _without_tracer(kernel: Stack) -> tuple[Stack, bool]:
    """Our own programs become one frame."""
    ours = [at for at, frame in enumerate(kernel) if frame.function.startswith(_TRACER_NAMES)]
    if not ours:
        return kernel, False
    return (CodeFrame("kernel", TRACER), *kernel[ours[-1] + 1 :]), True


def _entry_outside_calls(doing: int, kernel: Stack, is_tracer: bool) -> str:
    if not kernel:
        return ""
    if is_tracer:
        return TRACER
    if any(frame.function in _FAULT_NAMES for frame in kernel):
        return "[page faults]"
    return CROSSING if doing == Doing.CROSSING else "[interrupts]"


def _by_row(
    profile: Profile, doings: tuple[Doing, ...], keeps_tracer: bool = True
) -> defaultdict[str, list[Scaled]]:
    rows: defaultdict[str, list[Scaled]] = defaultdict(list)
    for index, source in enumerate(profile.sources):
        for key, (samples, ns) in source.samples.tallies.items():
            doing, call, pid, tid, user_id, kernel_id = key
            if doing not in doings or not ns:
                continue
            kernel, is_tracer = _without_tracer(source.stacks[kernel_id])
            if keeps_tracer or not is_tracer:
                entry = call or _entry_outside_calls(doing, kernel, is_tracer)
                user = source.stacks[user_id]
                rows[call].append(Scaled(user, entry, kernel, ns, samples, index, pid, tid))
    return rows


def _fitted(rows: dict[str, list[Scaled]], measured_ns: dict[str, int]) -> Iterator[Scaled]:
    for row, total_ns in measured_ns.items():
        if not total_ns:
            continue
        stacks = rows.get(row) or [Scaled((NOT_SAMPLED,), row, (), total_ns)]
        for each, ns in zip(stacks, apportioned(total_ns, [it.ns for it in stacks]), strict=True):
            each.ns = ns
            yield each


def on_cpu(profile: Profile, cpu: Cpu, syscalls: list[Syscall]) -> list[Scaled]:
    """Each row of the flat profile, but for `[tracer]`, is shared out among its own samples."""
    measured_ns = {call.name: best_cpu_ns(call) or 0 for call in syscalls}
    rows = _by_row(profile, ON_CPU, keeps_tracer=cpu.tracer_ns is None)
    return list(_fitted(rows, {_USER_SPACE: cpu.user_ns or 0, **measured_ns}))


def off_cpu(profile: Profile, loops: list[Loop]) -> list[Scaled]:
    """Likewise for the blocked time in the loops' accounts."""
    rows, measured_ns = _by_row(profile, (Doing.BLOCKED,)), Counter[str]()
    for loop in loops:
        for each in loop.account.blocked if loop.account else ():
            measured_ns[each.call or _OTHER_CALLS] += each.blocked_ns
    # An account has no name for a call that has not returned, but the samples have.
    for call, stacks in rows.items():
        unnamed_ns = min(sum(it.ns for it in stacks) - measured_ns[call], measured_ns[_OTHER_CALLS])
        if call and unnamed_ns > 0:
            measured_ns.update({call: unnamed_ns, _OTHER_CALLS: -unnamed_ns})
    return list(_fitted(rows, measured_ns))
