"""What a rule looks at."""

from dataclasses import dataclass

from loopprof.collectors.model.profile import Source
from loopprof.reports.analysis.loops import LoopThreads
from loopprof.reports.loop_model import Listener, Stall

# A pattern is not worth changing in a loop that has done less than this.
LEAST_CPU_NS = 10_000_000
LEAST_CORE_SHARE = 0.01
LEAST_REPLIES = 50
LEAST_CONNECTIONS = 20


@dataclass
class Scene:
    """One recording, as observed: nothing here is scaled or corrected."""

    source: Source
    loops: list[LoopThreads]
    # By the socket's inode.
    listeners: dict[int, Listener]
    stalls: list[Stall]

    @property
    def working_loops(self) -> list[LoopThreads]:
        least_ns = max(LEAST_CPU_NS, LEAST_CORE_SHARE * self.source.covered_ns)
        return [loop for loop in self.loops if loop.cpu_ns >= least_ns and self.source.covered_ns]
