"""Finds the executables and probe files that ship inside the package."""

from pathlib import Path

import loopprof
from loopprof.collectors.errors import LoopprofError


def bundled_file(relative_path: str) -> Path:
    """The path of a file such as `bin/loopprof-probe` or `probes/syscalls.tsv`."""
    # An editable install keeps sources and built files in different trees.
    for root in map(Path, loopprof.__path__):
        if (root / relative_path).is_file():
            return root / relative_path
    raise LoopprofError(
        f"this installation has no {relative_path}. Reinstall loopprof on this system."
    )
