"""Reads one side of a `diff`: a profile, or a folder of repeated runs."""

from pathlib import Path

from loopprof.collectors.errors import LoopprofError, UsageError
from loopprof.collectors.reading.reader import read_profile
from loopprof.collectors.words import plural
from loopprof.reports.analysis.build import build_report
from loopprof.reports.diff.sides import RunFigures, Side
from loopprof.runs.files import PROFILE_SUFFIX, RUN_SUFFIX, profile_beside, read_run
from loopprof.runs.metrics import METRICS
from loopprof.runs.results import Run

_CLIENT_METRICS = ("reply_rate", "error_fraction", "latency_mean_ns", "latency_p99_ns")
_MAX_SUGGESTED = 3


def _host(name: str, kernel: str) -> str:
    return f"{name or 'an unnamed host'}{f' ({kernel})' if kernel else ''}"


def _from_profile(path: Path) -> RunFigures:
    report = build_report(read_profile([path]))
    if not report.observed_fraction:
        raise LoopprofError(f"{path} covers no time. Record it again.")
    hosts = sorted({_host(source.host, source.kernel) for source in report.sources})
    return RunFigures(" and ".join(hosts), report.duration_ns, report.cpu.total_ns, report)


def _from_run(path: Path, run: Run) -> RunFigures:
    assert run.server
    profile = profile_beside(path)
    return RunFigures(
        host=_host(run.machine.name, run.machine.kernel),
        duration_ns=run.server.duration_ns,
        cpu_ns=run.server.cpu_ns,
        report=_from_profile(profile).report if profile.exists() else None,
        replies=run.server.replies,
        client={name: METRICS[name].of(run) for name in _CLIENT_METRICS},
    )


def _files_in(folder: Path, pattern: str = "") -> list[Path]:
    """Each run's JSON, and the profiles that have none. Hidden files are no runs."""
    runs = sorted(folder.glob(f"{pattern}[!.]*{RUN_SUFFIX}"))
    profiles = set(folder.glob(f"{pattern}[!.]*{PROFILE_SUFFIX}")) - set(map(profile_beside, runs))
    return runs + sorted(profiles)


def _no_runs(folder: Path) -> UsageError:
    below = sorted({str(path.parent) for path in _files_in(folder, "**/")})
    if below:
        return UsageError(
            f"{folder} has no runs of its own. Give the folder of one configuration, such as "
            f"{' or '.join(below[:_MAX_SUGGESTED])}"
        )
    return UsageError(f"{folder} has no {PROFILE_SUFFIX} file. Record each run into it.")


def read_side(path: Path) -> Side:
    files = _files_in(path) if path.is_dir() else [path]
    if not files:
        raise _no_runs(path)
    figures, runs = [], []
    for file in files:
        if file.name.endswith(PROFILE_SUFFIX) and (beside := file.with_suffix(RUN_SUFFIX)).exists():
            file = beside
        if not file.name.endswith(RUN_SUFFIX):
            figures.append(_from_profile(file))
            continue
        runs.append(run := read_run(file))
        if run.server:
            figures.append(_from_run(file, run))
    if not figures:
        raise LoopprofError(f"every run in {path} failed. The first said: {runs[0].error}")
    warnings = []
    if failed := len(files) - len(figures):
        warnings.append(f"left out {plural(failed, 'failed run')} in {path}.")
    if limited := sum(run.client.was_bottleneck for run in runs if run.client):
        warnings.append(f"the client was the bottleneck in {plural(limited, 'run')} of {path}.")
    if len({run.config for run in runs}) > 1:
        warnings.append(f"the runs in {path} have different settings, so they are no repeats.")
    return Side(str(path), figures, warnings)
