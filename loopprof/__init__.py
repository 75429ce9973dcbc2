"""Where an event-driven server's CPU goes, system call by system call.

The names below are the whole public API. Every submodule is internal.
"""

from loopprof.api import Recording, record, render, report
from loopprof.collectors.errors import LoopprofError
from loopprof.reports.model import Report

__all__ = ["LoopprofError", "Recording", "Report", "record", "render", "report"]
