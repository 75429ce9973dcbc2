"""Each function's time, with its callers and its callees."""

import heapq
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

from loopprof.collectors.model.stacks import CodeFrame, Stack
from loopprof.reports.analysis.code.names import FunctionKey, function_of, module_of
from loopprof.reports.analysis.code.ownership import Owner, own_index, owners_of
from loopprof.reports.analysis.code.scaling import Scaled
from loopprof.reports.function_model import Function, Share

# Of the costliest by each of the three times.
MAX_FUNCTIONS = 200
MAX_NEIGHBOURS = 8
OTHER_FUNCTIONS = "[other functions]"


@dataclass(slots=True)
class _Node:
    self_ns: int = 0
    total_ns: int = 0
    own_ns: int = 0
    self_samples: int = 0
    own_samples: int = 0
    samples: int = 0
    # Where it was itself running, or beneath which libraries were.
    frames_ns: Counter[CodeFrame] = field(default_factory=Counter)


def _distinct(stacks: list[Scaled]) -> dict[Stack, list[int]]:
    """Of the kernel, only the way in is kept, as the innermost frame."""
    sums: defaultdict[Stack, list[int]] = defaultdict(lambda: [0, 0])
    for each in stacks:
        entry = (CodeFrame("kernel", each.entry),) if each.entry else ()
        tally = sums[entry + each.user or (CodeFrame("cut"),)]
        tally[0] += each.ns
        tally[1] += each.samples
    return sums


class _Graph:
    def __init__(self, stacks: list[Scaled]) -> None:
        self.nodes: defaultdict[FunctionKey, _Node] = defaultdict(_Node)
        self.frames: dict[FunctionKey, CodeFrame] = {}
        self.edges_ns = Counter[tuple[FunctionKey, FunctionKey]]()
        for stack, (ns, samples) in _distinct(stacks).items():
            self._add(stack, ns, samples)

    def _add(self, stack: Stack, ns: int, samples: int) -> None:
        functions = list(map(function_of, stack))
        # Recursion counts once.
        frames = dict(zip(functions, stack, strict=True))
        self.frames.update(frames)
        for function in frames:
            node = self.nodes[function]
            node.total_ns += ns
            node.samples += samples
        for edge in set(pairwise(functions)):
            self.edges_ns[edge] += ns
        running = self.nodes[functions[0]]
        running.self_ns += ns
        running.self_samples += samples
        running.frames_ns[stack[0]] += ns
        owners = owners_of(stack)
        if (at := own_index(owners)) is not None and owners[at] >= Owner.UNNAMED:
            own = self.nodes[functions[at]]
            own.own_ns += ns
            own.own_samples += samples
            own.frames_ns[stack[at]] += ns if at else 0

    def costliest(self) -> set[FunctionKey]:
        return {
            function
            for time in ("self_ns", "total_ns", "own_ns")
            for _, function in heapq.nlargest(
                MAX_FUNCTIONS, ((getattr(node, time), key) for key, node in self.nodes.items())
            )
        }

    def frame_of(self, function: FunctionKey) -> CodeFrame:
        """At its costliest line. One that only calls the user's other functions has none."""
        costliest = self.nodes[function].frames_ns.most_common(1)
        return costliest[0][0] if costliest else self.frames[function]._replace(line=function[2])


def _shares(graph: _Graph, neighbours_ns: Counter[FunctionKey]) -> list[Share]:
    shares = [
        Share(name=key[0], module=module_of(graph.frames[key]) or None, line=key[2] or None, ns=ns)
        for key, ns in neighbours_ns.most_common(MAX_NEIGHBOURS)
    ]
    if rest_ns := neighbours_ns.total() - sum(share.ns for share in shares):
        shares.append(Share(name=OTHER_FUNCTIONS, module=None, ns=rest_ns))
    return shares


def _function(
    key: FunctionKey, node: _Node, frame: CodeFrame, callers: list[Share], callees: list[Share]
) -> Function:
    return Function(
        name=key[0],
        module=module_of(frame) or None,
        file=frame.file or None,
        line=frame.line or None,
        self_ns=node.self_ns,
        total_ns=node.total_ns,
        own_ns=node.own_ns,
        self_samples=node.self_samples,
        own_samples=node.own_samples,
        samples=node.samples,
        callers=callers,
        callees=callees,
    )


def functions_of(stacks: list[Scaled]) -> list[Function]:
    """By self time, which adds up to all the time."""
    graph = _Graph(stacks)
    kept = graph.costliest()
    callers: dict[FunctionKey, Counter[FunctionKey]] = {key: Counter() for key in kept}
    callees: dict[FunctionKey, Counter[FunctionKey]] = {key: Counter() for key in kept}
    for (callee, caller), ns in sorted(graph.edges_ns.items()):
        if callee in kept and callee != caller:
            callers[callee][caller] = ns
        if caller in kept and callee != caller:
            callees[caller][callee] = ns
    functions = [
        _function(
            key,
            graph.nodes[key],
            graph.frame_of(key),
            _shares(graph, callers[key]),
            _shares(graph, callees[key]),
        )
        for key in sorted(kept)
    ]
    functions.sort(key=lambda each: (-each.self_ns, -each.total_ns))
    rest = [node for key, node in graph.nodes.items() if key not in kept]
    if rest_ns := sum(node.self_ns for node in rest):
        samples = sum(node.self_samples for node in rest)
        node = _Node(self_ns=rest_ns, total_ns=rest_ns, self_samples=samples, samples=samples)
        functions.append(_function((OTHER_FUNCTIONS, "", 0), node, CodeFrame("native"), [], []))
    return functions
