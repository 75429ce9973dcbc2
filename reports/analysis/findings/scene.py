"""What a rule looks at."""

from dataclasses import dataclass

from loopprof.collectors.model.profile import Source
from loopprof.reports.analysis.loops import LoopThreads
from loopprof.reports.loop_model import Listener, Stall


@dataclass
class Scene:
    """One recording, as observed: nothing here is scaled or corrected."""

    source: Source
    loops: list[LoopThreads]
    # By the socket's inode.
    listeners: dict[int, Listener]
    stalls: list[Stall]
