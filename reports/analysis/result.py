"""A report together with what it was made from, for the formats that show more than it holds."""

from dataclasses import dataclass

from loopprof.collectors.model.profile import Profile
from loopprof.collectors.model.timeline import Timeline
from loopprof.reports.analysis.groups import Grouping
from loopprof.reports.model import Report


@dataclass(frozen=True)
class Analysis:
    report: Report
    # As observed: neither corrected nor scaled.
    profile: Profile
    by: Grouping | None
    raw: bool
    # Only for a format that plots it, since it slows the reading.
    timeline: Timeline | None = None
    # Whether an export has the sampled stacks, and those of blocked time rather than of CPU time.
    stacks: bool = False
    off_cpu: bool = False
