"""The bpftrace tracer."""

from pathlib import Path
from typing import ClassVar

from loopprof.collectors.bundled import bundled_file
from loopprof.collectors.tracers.interface import TraceSpec
from loopprof.collectors.tracers.scripted.tracer import (
    ScriptTracer,
    find_program,
    require_linux,
    write_edited,
)

# The default is 4,096. Each map is allocated in full for each CPU.
_MAP_KEYS = 32_768
_KERNEL_BTF = Path("/sys/kernel/btf/vmlinux")


class BpftraceTracer(ScriptTracer):
    name = "bpftrace"
    fixes: ClassVar = [
        (
            r"tracepoint not found|[Nn]o probes to attach|No matches for",
            "The kernel lacks a tracepoint. It needs CONFIG_FTRACE_SYSCALLS.",
        ),
        (
            r"ERROR.*(task_struct|BTF)|'linux/types\.h' file not found",
            "It needs a kernel with BTF (CONFIG_DEBUG_INFO_BTF). Try --tracer bcc, which does not.",
        ),
        (
            r"syscalls\.bt:\d+.*ERROR",
            "The script is for bpftrace 0.17 to 0.27. Install one of those, or use another tracer.",
        ),
    ]

    def source(self) -> Path:
        return bundled_file("probes/bpftrace/syscalls.bt")

    def command(self, spec: TraceSpec, pids: list[int], scratch: Path) -> list[str]:
        require_linux(self.name)
        program = find_program("bpftrace", "Install the bpftrace package, 0.17 or later.")
        edits = {
            "INTERVAL_NS 1000000000": f"INTERVAL_NS {round(spec.interval_s * 1e9)}",
            "FOLLOW_CHILDREN 1": f"FOLLOW_CHILDREN {spec.children:d}",
            "HEARTBEAT 0": "HEARTBEAT 1",
            "@traced[(int64)$1] = 1;": " ".join(f"@traced[(int64){pid}] = 1;" for pid in pids),
        }
        script = write_edited(self.source(), edits, scratch)
        # The variable was renamed in 0.20.
        settings = [f"BPFTRACE_MAP_KEYS_MAX={_MAP_KEYS}", f"BPFTRACE_MAX_MAP_KEYS={_MAP_KEYS}"]
        if _KERNEL_BTF.exists():
            # Left to itself, 0.17 finds BTF only from Linux 5.11, and only with CAP_SYS_ADMIN.
            settings.append(f"BPFTRACE_BTF={_KERNEL_BTF}")
        # From 0.23 it would warn of every key that finds a map full. The script counts those.
        flags = ["--no-warnings", "-B", "line"]
        return ["env", *settings, program, *flags, str(script), str(spec.pids[0])]
