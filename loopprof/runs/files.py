"""The files of a run: N.run.json, and perhaps N.loopprof."""

from pathlib import Path

import msgspec

from loopprof.collectors.errors import LoopprofError
from loopprof.runs.results import RUN_FORMAT, Run

RUN_SUFFIX = ".run.json"
PROFILE_SUFFIX = ".loopprof"
# Those that the reader cannot open are here too, so that it says why rather than miss a run.
PROFILE_SUFFIXES = tuple(
    PROFILE_SUFFIX + packed for packed in ("", ".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip")
)


def profile_beside(run_path: Path) -> Path:
    return run_path.with_name(run_path.name.removesuffix(RUN_SUFFIX) + PROFILE_SUFFIX)


def saved_profile_of(run_path: Path) -> Path:
    """It may have been compressed since."""
    stem = run_path.name.removesuffix(RUN_SUFFIX)
    paths = (run_path.with_name(stem + suffix) for suffix in PROFILE_SUFFIXES)
    return next(filter(Path.exists, paths), profile_beside(run_path))


def run_beside(path: Path) -> Path | None:
    for suffix in filter(path.name.endswith, PROFILE_SUFFIXES):
        if (run_path := path.with_name(path.name.removesuffix(suffix) + RUN_SUFFIX)).exists():
            return run_path
    return None


def files_in(folder: Path, pattern: str = "") -> list[Path]:
    """Each run's JSON, and then the profiles. Hidden files are no runs."""
    suffixes = RUN_SUFFIX, *PROFILE_SUFFIXES
    return [path for suffix in suffixes for path in sorted(folder.glob(f"{pattern}[!.]*{suffix}"))]


class _AnyRun(msgspec.Struct):
    format: int


def read_run(path: Path) -> Run:
    try:
        text = path.read_text(encoding="utf-8-sig")
        # First, since a later format may not decode, and must not be taken for damage.
        if msgspec.json.decode(text, type=_AnyRun).format > RUN_FORMAT:
            raise LoopprofError(f"{path} is from a later loopprof. Upgrade loopprof.")
        return msgspec.json.decode(text, type=Run)
    except OSError as error:
        raise LoopprofError(f"cannot read {path}: {error.strerror}.") from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise LoopprofError(f"{path} is damaged ({error}). Remove it, and run it again.") from error
