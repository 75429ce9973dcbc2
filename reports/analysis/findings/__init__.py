"""The rules that say what is wrong. docs/findings.md gives each one's threshold."""

from importlib import import_module

from loopprof.reports.analysis.findings.rule import Rule

# Each module declares a RULE. Worst first: clients turned away, clients kept waiting, CPU wasted.
_MODULES = (
    "fd_limit",
    "ports_exhausted",
    "loop_stall",
    "listen_overflow",
    "datagram_drops",
    "cpu_throttled",
    "loop_blocked",
    "cpu_starved",
    "slow_upstream",
    "nagle_delay",
    "busy_spin",
    "loop_saturated",
    "signal_overflow",
    "close_wait_leak",
    "worker_imbalance",
    "idle_scan",
    "connection_churn",
    "ctl_churn",
    "small_writes",
    "thundering_herd",
)
RULES: list[Rule] = [import_module(f"{__name__}.{name}").RULE for name in _MODULES]
