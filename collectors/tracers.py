"""The tracers, cheapest first."""

from loopprof.collectors.errors import UsageError
from loopprof.collectors.libbpf import LibbpfTracer
from loopprof.collectors.tracer import Tracer

TRACERS: list[Tracer] = [LibbpfTracer()]


def choose_tracer(name: str | None) -> Tracer:
    for tracer in TRACERS:
        if name in (None, tracer.name):
            return tracer
    known = ", ".join(tracer.name for tracer in TRACERS)
    raise UsageError(f"there is no tracer named {name!r}. Choose from {known}.")
