"""The rules that say what is wrong. docs/findings.md gives each one's threshold."""

from loopprof.reports.analysis.findings import accepting, latency, waste
from loopprof.reports.analysis.findings.scene import Scene
from loopprof.reports.loop_model import Finding

# Worst first: clients turned away, then clients kept waiting, then CPU wasted.
_RULES = (
    accepting.fd_limit,
    latency.stalled_before_attach,
    latency.loop_stall,
    accepting.listen_overflow,
    latency.cpu_starved,
    waste.busy_spin,
    latency.signal_overflow,
    accepting.worker_imbalance,
    waste.idle_scan,
    waste.ctl_churn,
    waste.small_writes,
    accepting.thundering_herd,
)
# A loop that cannot accept spins on its listener, or never returns to its wait.
_SYMPTOMS_OF_FD_LIMIT = ("busy-spin", "loop-stall")


def diagnose(scene: Scene) -> list[Finding]:
    findings = [finding for rule in _RULES for finding in rule(scene)]
    at_limit = {finding.pid for finding in findings if finding.id == "fd-limit"}
    return [
        finding
        for finding in findings
        if not (finding.id in _SYMPTOMS_OF_FD_LIMIT and finding.pid in at_limit)
    ]
