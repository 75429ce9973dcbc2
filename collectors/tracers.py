"""The tracers, cheapest first."""

from loopprof.collectors.bcc import BccTracer
from loopprof.collectors.bpftrace import BpftraceTracer
from loopprof.collectors.dtrace import DTraceTracer
from loopprof.collectors.errors import LoopprofError, UsageError
from loopprof.collectors.host import this_system
from loopprof.collectors.libbpf import LibbpfTracer
from loopprof.collectors.tracer import Tracer

TRACERS: list[Tracer] = [LibbpfTracer(), BccTracer(), BpftraceTracer(), DTraceTracer()]


def lacks_privilege(error: LoopprofError) -> bool:
    """Then no other tracer will work either, and each would ask for a password again."""
    return str(error).startswith("tracing needs privilege")


def _cheapest_that_works() -> Tracer:
    errors = []
    for tracer in TRACERS:
        try:
            tracer.check()
        except LoopprofError as error:
            if lacks_privilege(error):
                raise
            errors.append(error)
        else:
            return tracer
    raise LoopprofError(f"{errors[0]} No other tracer works either: `loopprof doctor` says why.")


def likeliest_tracer_name() -> str:
    return "libbpf" if this_system() == "linux" else "dtrace"


def choose_tracer(name: str | None) -> Tracer:
    if name is None:
        return _cheapest_that_works() if this_system() == "linux" else choose_tracer("dtrace")
    for tracer in TRACERS:
        if tracer.name == name:
            return tracer
    known = ", ".join(tracer.name for tracer in TRACERS)
    raise UsageError(f"there is no tracer named {name!r}. Choose from {known}.")
