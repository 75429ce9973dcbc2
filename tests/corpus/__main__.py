"""Scores loopprof's verdicts on servers that are known to be sick or healthy.

A run is `ok`, `WRONG` (loopprof's mistake) or `UNFIT` (the server did not behave as its case says).
An alarm in brackets is excused, since the clients measured a matching delay.
"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import pytest

from corpus.cases import CASES
from corpus.judging import MS, judge
from corpus.running import busy_process, read_witness, run_case, witness_path


def positive(text):
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments():
    parser = argparse.ArgumentParser("scripts/corpus", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="NAME_PATTERN", help="part of a name, or a glob; or all")
    add("--runs", type=positive, default=1, metavar="N", help="run each case this often")
    add("--neighbour", action="store_true", help="run a busy process beside each case")
    add("--keep", type=Path, metavar="FOLDER", help="save profiles and the clients' figures")
    add("--rejudge", type=Path, metavar="FOLDER", help="judge what --keep saved, with no servers")
    add("-j", type=positive, default=1, metavar="N", help="run this many cases at once")
    options = parser.parse_args()
    for pattern in options.patterns:
        if not matching([pattern]):
            parser.error(f"no case matches {pattern!r}; tests/corpus/cases_*.py list them")
    if options.rejudge and not any(options.rejudge.glob("*.loopprof")):
        parser.error(f"{options.rejudge} has no profiles; save some with --keep")
    if not options.rejudge and os.geteuid() != 0:
        parser.error("tracing needs root; run it with sudo")
    return options


def matching(patterns):
    """A whole name picks only its own case."""
    globs = [each if each in CASES or "*" in each else f"*{each}*" for each in patterns or ["*"]]
    return [name for name in CASES if any(fnmatch(name, glob) for glob in globs)]


def describe(judgement):
    clients = judgement.witness.figures[0]
    times_ns = clients.percentile_ns(50), clients.percentile_ns(99), clients.longest_wait_ns
    p50, p99, longest = ("-" if not each else f"{each / MS:.1f}" for each in times_ns)
    found = [f"[{each}]" if each in judgement.excused else each for each in judgement.found]
    return (
        f"{','.join(judgement.case.must) or '-':<16} {','.join(found) or '-':<16} "
        f"{clients.count:>6} {p50:>6} {p99:>6} {longest:>7} {judgement.witness.cpu:>4.0%}  "
        + "; ".join(judgement.flaws + judgement.mistakes)
    ).rstrip()


def attempt(name, profile, is_live, has_neighbour):
    """Returns the run's status, and the rest of its line."""
    try:
        if is_live:
            witness_path(profile).unlink(missing_ok=True)
            with busy_process(CASES[name].seconds + 60) if has_neighbour else nullcontext():
                run_case(CASES[name], profile)
        judgement = judge(profile)
    except pytest.skip.Exception as reason:
        return "skipped", str(reason)
    except (Exception, pytest.fail.Exception) as error:
        return "ERROR", f"{type(error).__name__}: {error}"
    status = "UNFIT" if judgement.flaws else "WRONG" if judgement.mistakes else "ok"
    return status, describe(judgement)


def plan(options, folder):
    """Each run's case and profile."""
    names = matching(options.patterns)
    if options.rejudge:
        saved = [each for each in sorted(folder.glob("*.loopprof")) if witness_path(each).exists()]
        runs = [(read_witness(each).case, each) for each in saved]
        return [run for name in names for run in runs if run[0] == name]
    suffixes = [f".{run + 1}" for run in range(options.runs)] if options.runs > 1 else [""]
    return [(name, folder / f"{name}{suffix}.loopprof") for suffix in suffixes for name in names]


def score(options, folder):
    runs = plan(options, folder)
    tallies = {"sick": Counter(), "healthy": Counter()}
    work = partial(attempt, is_live=not options.rejudge, has_neighbour=options.neighbour)
    print(
        f"{'':<7} {'case':<36} {'expected':<16} {'found':<16} "
        f"{'count':>6} {'p50':>6} {'p99':>6} {'max ms':>7} {'CPU':>4}"
    )
    with ProcessPoolExecutor(options.j) as pool:
        results = pool.map(work, [name for name, _ in runs], [profile for _, profile in runs])
        for (name, profile), (status, rest) in zip(runs, results, strict=True):
            print(f"{status:<7} {profile.stem:<36} {rest}", flush=True)
            tallies["sick" if CASES[name].must else "healthy"][status] += 1
    for kind, tally in tallies.items():
        others = "".join(f", {count} {status}" for status, count in tally.items() if status != "ok")
        print(f"{kind}: {tally['ok']} of {tally.total()} right{others}")
    return all(set(tally) <= {"ok", "skipped"} for tally in tallies.values())


def main():
    options = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="corpus-") as scratch:
        # Keeps the user's stored calibration out of it.
        os.environ["XDG_STATE_HOME"] = scratch
        folder = options.rejudge or options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        return 0 if score(options, folder) else 1


if __name__ == "__main__":
    sys.exit(main())
