"""Finds the executables and probe files that ship inside the package."""

from pathlib import Path

import loopprof
from loopprof.collectors.errors import LoopprofError

# An editable install keeps sources and built files in different trees.
_ROOTS = [*map(Path, loopprof.__path__), Path(__file__).parent.parent]


def bundled_file(relative_path: str) -> Path:
    """The path of a file such as `bin/loopprof-probe` or `probes/syscalls.tsv`."""
    for root in _ROOTS:
        if (root / relative_path).is_file():
            return root / relative_path
    raise LoopprofError(
        f"this installation has no {relative_path}. Reinstall loopprof on this system."
    )
