"""Writes the probe's tables of call names and roles as C. Usage: tables.py COMPILER OUTPUT"""

import hashlib
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent

# Newer than Debian 12's headers. From 424 on, every architecture shares its numbers.
RECENT_CALLS = {
    451: "cachestat",
    452: "fchmodat2",
    453: "map_shadow_stack",
    454: "futex_wake",
    455: "futex_wait",
    456: "futex_requeue",
    457: "statmount",
    458: "listmount",
    459: "lsm_get_self_attr",
    460: "lsm_set_self_attr",
    461: "lsm_list_modules",
    462: "mseal",
    463: "setxattrat",
    464: "getxattrat",
    465: "listxattrat",
    466: "removexattrat",
    467: "open_tree_attr",
    468: "file_getattr",
    469: "file_setattr",
}
NOT_CALLS = {"syscalls", "arch_specific_syscall"}


def macros_in(compiler: str, header: str) -> dict[str, str]:
    """Empty if this architecture has no such header."""
    source = f"#if __has_include(<{header}>)\n#include <{header}>\n#endif\n"
    output = subprocess.check_output([compiler, "-E", "-dM", "-"], input=source, text=True)
    return dict(re.findall(r"^#define (__NR\w+) (\w+)$", output, re.MULTILINE))


def names_in(compiler: str, header: str) -> dict[int, str]:
    macros = macros_in(compiler, header)
    names = dict(RECENT_CALLS)
    for macro, value in macros.items():
        name = macro.removeprefix("__NR_")
        if macro.startswith("__NR_") and name not in NOT_CALLS:
            # arm64 defines some by way of __NR3264_ macros.
            number = macros.get(value, value)
            if number.isdigit():
                names[int(number)] = name
    return names


def source_digest() -> str:
    patterns = "shared*.h", "bpf/*", "runtimes/*walk.h", "runtimes/image.h"
    sources = [path for pattern in patterns for path in sorted(HERE.glob(pattern))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]


def main(compiler: str, output: str) -> None:
    lines = ['#include "calls/names.h"', "const char *const call_names[ABI_COUNT][MAX_NUMBER] = {"]
    for abi, header in ("ABI_NATIVE", "asm/unistd.h"), ("ABI_COMPAT", "asm/unistd_32.h"):
        for number, name in sorted(names_in(compiler, header).items()):
            lines.append(f'    [{abi}][{number}] = "{name}",')
    lines += ["};", "const struct call_role call_roles[] = {"]
    for row in (HERE.parent / "syscalls.tsv").read_text().splitlines():
        if not row.startswith("#"):
            name, role, returns, systems = row.split("\t")
            if "linux" in systems.split():
                lines.append(f'    {{"{name}", "{role}", {int(returns == "bytes")}}},')
    lines += ["    {0},", "};", f'const char probe_build[] = "{source_digest()}";', ""]
    Path(output).write_text("\n".join(lines))


if __name__ == "__main__":
    main(*sys.argv[1:])
