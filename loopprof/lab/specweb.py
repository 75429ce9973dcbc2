"""The SPECweb99-like file set that the client's `specweb` workload asks for."""

from itertools import product
from pathlib import Path

from loopprof.collectors.errors import LoopprofError
from loopprof.collectors.output.safe_paths import make_private_folder

# server-under-test/load/workload.c draws from the same ranges.
_DIRECTORIES = range(10)
_CLASSES = range(4)
_STEPS = range(1, 10)


def write_file_set(root: Path) -> None:
    """Writes 360 files, 51 MB in all, for any server to serve from `root`."""
    try:
        make_private_folder(root)
        for directory, size_class, step in product(_DIRECTORIES, _CLASSES, _STEPS):
            path = root / f"dir{directory}" / f"class{size_class}_{step}"
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(b"x" * (1024 * step * 10**size_class // 10))
    except LoopprofError as error:
        raise LoopprofError(
            f"another user could redirect what is written in {root}. Choose a folder of your own."
        ) from error
    except OSError as error:
        raise LoopprofError(
            f"cannot write the file set in {root}: {error.strerror}. Choose another folder."
        ) from error
