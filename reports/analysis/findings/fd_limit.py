"""A server that is out of file descriptors, and so cannot accept."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from loopprof.collectors.words import count
from loopprof.reports.analysis.findings.rule import Fault, Rule
from loopprof.reports.analysis.findings.scene import Scene

LEAST_FD_FAILURES = 5
# A loop that cannot accept spins on its listener, or never returns to its wait.
_SYMPTOMS = ("busy-spin", "loop-stall")


def _find(scene: Scene) -> Iterator[Fault]:
    failures: defaultdict[int | None, Counter[str]] = defaultdict(Counter)
    names = {}
    for thread in scene.source.threads.values():
        for name, call in thread.calls.items():
            if scene.source.header.roles.get(name) == "accept":
                for error in "EMFILE", "ENFILE":
                    failures[thread.pid][error] += call.errors.get(error, 0)
                names[thread.pid] = thread.name
    for pid, errors in failures.items():
        if errors.total() < LEAST_FD_FAILURES:
            continue
        error = errors.most_common(1)[0][0]
        limit = "RLIMIT_NOFILE (ulimit -n, LimitNOFILE=)" if error == "EMFILE" else "fs.file-max"
        yield Fault(
            pid=pid,
            summary=f"{names[pid]} (pid {pid}) is out of file descriptors: accept failed with "
            f"{error} {count(errors.total())} times. New clients are not served.",
            evidence={"failures": errors.total(), "error": error},
            advice=f"Raise {limit} or find the leak, and pause accepting while at the limit.",
        )


RULE = Rule("fd-limit", _find, needs=("errno",), severities=("critical",), explains=_SYMPTOMS)
