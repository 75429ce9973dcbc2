"""The BCC tracer."""

from pathlib import Path
from typing import ClassVar

from loopprof.collectors.bundled import bundled_file
from loopprof.collectors.errors import LoopprofError
from loopprof.collectors.tracers.interface import TraceSpec
from loopprof.collectors.tracers.scripted.tracer import ScriptTracer, require_linux

# Distributions install BCC here only. The package named bcc on PyPI is something else.
_SYSTEM_PYTHON = "/usr/bin/python3"
_INSTALL = "Install python3-bpfcc (Debian, Ubuntu) or python3-bcc (Fedora), not bcc from PyPI."


class BccTracer(ScriptTracer):
    name = "bcc"
    needs_tracefs = False
    fixes: ClassVar = [
        (r"No module named 'bcc'|cannot import name 'BPF'", _INSTALL),
        (
            r"\.[ch]:\d+:\d+: (fatal )?error",
            "The program compiles with BCC 0.18 to 0.35. Install one of those, or use another "
            "tracer.",
        ),
    ]

    def source(self) -> Path:
        return bundled_file("probes/bcc/syscalls.c")

    def command(self, spec: TraceSpec, pids: list[int], scratch: Path) -> list[str]:
        require_linux(self.name)
        if not Path(_SYSTEM_PYTHON).exists():
            raise LoopprofError(f"BCC needs {_SYSTEM_PYTHON}, which is missing. {_INSTALL}")
        program = bundled_file("probes/bcc/syscalls.py")
        command = [_SYSTEM_PYTHON, "-I", "-X", "utf8", str(program), "--heartbeat"]
        command += ["--interval-ns", str(round(spec.interval_s * 1e9))]
        if not spec.children:
            command.append("--no-children")
        return command + [str(pid) for pid in pids]
