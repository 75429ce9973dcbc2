"""The files of a run: N.run.json, and perhaps N.loopprof."""

from pathlib import Path

import msgspec

from loopprof.collectors.errors import LoopprofError
from loopprof.runs.results import RUN_FORMAT, Run

RUN_SUFFIX = ".run.json"
PROFILE_SUFFIX = ".loopprof"


def profile_beside(run_path: Path) -> Path:
    return run_path.with_name(run_path.name.removesuffix(RUN_SUFFIX) + PROFILE_SUFFIX)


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
