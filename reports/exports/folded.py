"""CPU time as folded stacks, the input of flame graph tools. See docs/exports.md."""

from collections import Counter

from loopprof.collectors.errors import LoopprofError
from loopprof.collectors.words import printable
from loopprof.reports.analysis.result import Analysis
from loopprof.reports.exports.stacks import stacks_of
from loopprof.reports.text.flat_tables import user_space_label

# A semicolon ends a frame, and a blank the stack. `printable` spells out every other blank.
_SEPARATORS = str.maketrans({";": r"\x3b", " ": "_"})


def as_folded(analysis: Analysis) -> bytes:
    if analysis.report.cpu.user_ns is None:
        raise LoopprofError(
            "a flame graph shows CPU time, which this tracer did not measure. "
            "--format pprof has the calls and their wall time."
        )
    # Our own label keeps its blank: tools take the count from after the last one.
    user_space = user_space_label(analysis.report)
    cpu_ns = Counter[str]()
    for stack in stacks_of(analysis):
        frames = (
            frame if frame == user_space else printable(frame).translate(_SEPARATORS) or "_"
            for frame in stack.frames
        )
        cpu_ns[";".join(frames)] += stack.values["cpu"]
    return "".join(f"{stack} {ns}\n" for stack, ns in sorted(cpu_ns.items()) if ns).encode()
