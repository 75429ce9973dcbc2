"""The flat profile as stacks of host, process, thread and call, for the exports."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from loopprof.collectors.model.stacks import CodeFrame
from loopprof.reports.analysis.correction import Corrector
from loopprof.reports.analysis.flat import apportioned, best_cpu_ns
from loopprof.reports.analysis.groups import Grouping, groups_of
from loopprof.reports.analysis.result import Analysis
from loopprof.reports.model import Cpu, Group, Report, Syscall
from loopprof.reports.text.flat_tables import TRACER_LABEL, user_space_label

UNNAMED_HOST = "[unnamed host]"


@dataclass
class Stack:
    # Outermost first. Unless it is sampled, the last is a call, the user space or the tracer.
    frames: Sequence[str | CodeFrame]
    # Those of `calls`, `samples`, `cpu`, `blocked` and `wall` that are known. Times are in ns.
    values: dict[str, int]


def _leaves(report: Report, cpu: Cpu, syscalls: list[Syscall]) -> Iterator[Stack]:
    for call in syscalls:
        values = {
            "calls": call.calls,
            "cpu": best_cpu_ns(call),
            "blocked": call.blocked_ns,
            "wall": call.wall_ns,
        }
        yield Stack([call.name], {kind: n for kind, n in values.items() if n is not None})
    for label, cpu_ns in (user_space_label(report), cpu.user_ns), (TRACER_LABEL, cpu.tracer_ns):
        if cpu_ns is not None:
            yield Stack([label], {"cpu": cpu_ns})


def _fit_to_whole(stacks: list[Stack], report: Report) -> None:
    """A thread's figures stop at zero, so the threads' sum can be a little off the report's."""
    by_leaf: defaultdict[str | CodeFrame, list[Stack]] = defaultdict(list)
    for stack in stacks:
        by_leaf[stack.frames[-1]].append(stack)
    for whole in _leaves(report, report.cpu, report.syscalls):
        for kind, total in whole.values.items():
            parts = [stack.values for stack in by_leaf[whole.frames[0]] if kind in stack.values]
            shares = apportioned(total, [values[kind] for values in parts])
            for values, share in zip(parts, shares, strict=True):
                values[kind] = share


def _process_names(report: Report, groups: list[Group]) -> dict[tuple[int, int | None], str]:
    """That of the main thread if it ran, else the target's, else that of any thread."""
    names = {(group.source, group.pid): group.name for group in groups}
    for index, origin in enumerate(report.sources):
        names |= {(index, each.pid): each.name for each in origin.target.processes}
    main_threads = (group for group in groups if group.tid in (None, group.pid))
    return names | {(group.source, group.pid): group.name for group in main_threads}


def stacks_of(analysis: Analysis) -> list[Stack]:
    """Each call's figures, summed over the stacks, are exactly those of the report."""
    report, sources = analysis.report, analysis.profile.sources
    has_threads = any("threads" in source.header.measures for source in sources)
    by: Grouping = analysis.by or ("thread" if has_threads else "host")
    groups = report.groups or groups_of(Corrector(analysis.profile, analysis.raw), by)
    process_names = _process_names(report, groups)
    stacks = []
    for group in groups:
        frames = [group.host or report.sources[group.source].label or UNNAMED_HOST]
        if group.pid is not None:
            frames.append(f"{process_names[group.source, group.pid]}/{group.pid}")
            if group.tid is not None:
                frames.append(f"{group.name}-{group.tid}")
        elif by != "host":
            frames.append(group.name)
        for leaf in _leaves(report, group.cpu, group.syscalls):
            stacks.append(Stack([*frames, *leaf.frames], leaf.values))
    _fit_to_whole(stacks, report)
    return stacks
