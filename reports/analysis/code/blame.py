"""Finds the one function to blame for a set of samples."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from loopprof.collectors.model.stacks import CodeFrame, Stack
from loopprof.reports.analysis.code.names import FunctionKey, function_of
from loopprof.reports.analysis.code.ownership import Owner, own_index, owners_of

# The culprit, with what it calls, has at least this much of the time.
_MOST = 0.6


@dataclass(frozen=True)
class Blame:
    # The heaviest that passes through the culprit.
    stack: Stack
    culprit: CodeFrame | None
    share: float


def blame(weighted: Iterable[tuple[Stack, int]]) -> Blame | None:
    """The innermost function of the user's own that is in most of the stacks."""
    stacks = [(stack, ns) for stack, ns in weighted if stack and ns]
    if not stacks:
        return None
    total_ns, of_function, of_frame = 0, Counter[FunctionKey](), Counter[CodeFrame]()
    for stack, ns in stacks:
        total_ns += ns
        for function in set(map(function_of, stack)):
            of_function[function] += ns
        for frame in set(stack):
            of_frame[frame] += ns
    common = {function for function, ns in of_function.items() if ns >= _MOST * total_ns}

    def typicality(each: tuple[Stack, int]) -> tuple[int, int, int]:
        frames = [frame for frame in set(each[0]) if function_of(frame) in common]
        lines_ns = sum(of_frame[frame] for frame in frames) // max(len(frames), 1)
        return len(set(map(function_of, frames))), lines_ns, each[1]

    stack = max(stacks, key=typicality)[0]
    owners = [
        owner if function_of(frame) in common else Owner.NOBODY
        for frame, owner in zip(stack, owners_of(stack), strict=True)
    ]
    at = own_index(owners)
    if at is None or owners[at] <= Owner.SYSTEM:
        return Blame(stack, None, 0)
    return Blame(stack, stack[at], of_function[function_of(stack[at])] / total_ns)
