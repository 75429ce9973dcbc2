"""The rules that say what is wrong. docs/findings.md gives each one's threshold."""

from importlib import import_module

from loopprof.reports.analysis.findings.rule import Rule
from loopprof.reports.analysis.findings.scene import Scene
from loopprof.reports.loop_model import Finding

# Each module declares a RULE. Worst first: clients turned away, clients kept waiting, CPU wasted.
_MODULES = (
    "fd_limit",
    "loop_stall",
    "listen_overflow",
    "cpu_starved",
    "busy_spin",
    "signal_overflow",
    "worker_imbalance",
    "idle_scan",
    "ctl_churn",
    "small_writes",
    "thundering_herd",
)
RULES: list[Rule] = [import_module(f"{__name__}.{name}").RULE for name in _MODULES]


def diagnose(scene: Scene) -> list[Finding]:
    found = [(rule, finding) for rule in RULES for finding in rule.findings(scene)]
    explained = {(symptom, finding.pid) for rule, finding in found for symptom in rule.explains}
    return [finding for _, finding in found if (finding.id, finding.pid) not in explained]
