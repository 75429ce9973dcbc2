"""Calibrates one tracer against the reference server. docs/calibration.md gives the method."""

from collections.abc import Sequence
from datetime import UTC, datetime

from loopprof.collectors.budget.switching import SwitchableTracer
from loopprof.collectors.model.calibration import Calibration
from loopprof.collectors.tracers.interface import Tracer
from loopprof.lab.bursts import Workload, twin_servers
from loopprof.lab.estimators import is_quiet_enough
from loopprof.lab.fit import fit_regime
from loopprof.lab.load import LoadOptions
from loopprof.lab.trials import Evidence, OnProgress, Twins, by_twin, by_windows

# It makes calls of every role.
MECHANISM = "epoll-lt"
HOT = Workload(LoadOptions(connections=24, requests=384, requests_per_connection=16))
# The server and the client hand one CPU back and forth, at each request.
SWITCHING = Workload(LoadOptions(connections=1, requests=100), shares_cpu=True)
COLD = Workload(LoadOptions(rate=400, requests=7))


def gather(
    tracer: Tracer,
    twins: Twins,
    workloads: Sequence[Workload],
    duration_s: float,
    on_progress: OnProgress,
) -> dict[Workload, Evidence]:
    if isinstance(tracer, SwitchableTracer):
        return by_windows(tracer, twins, workloads, duration_s, on_progress)
    return by_twin(tracer, twins, workloads, duration_s, on_progress)


def calibrate(tracer: Tracer, duration_s: float, on_progress: OnProgress) -> Calibration:
    with twin_servers(MECHANISM) as twins:
        evidence = gather(tracer, twins, [HOT, SWITCHING, COLD], duration_s, on_progress)
    hot = fit_regime(evidence[HOT], evidence[SWITCHING], is_saturated=True)
    cold = fit_regime(evidence[COLD], evidence[COLD], is_saturated=False)
    header = evidence[HOT].readings[0].source.header
    return Calibration(
        tracer=header.tracer,
        probe_build=header.probe_build,
        host=header.host,
        measured_at=datetime.now(UTC).replace(microsecond=0),
        method="twin" if evidence[HOT].against_twin else "windows",
        conclusive=is_quiet_enough(hot.empty_pairs_ns, hot.call_overhead_ns)
        and not cold.call_overhead_ns.covers_zero,
        hot=hot,
        cold=cold,
    )
