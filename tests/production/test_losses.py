"""What the kernel could not count is stated."""

import platform
import subprocess

import pytest

from loopprof.collectors.bundled import bundled_file
from support.cli import calls_in, finish, recording, report_of, run

pytestmark = [pytest.mark.untimed, pytest.mark.usefixtures("root")]


def test_a_full_map_of_errors(start_target, ask, profile):
    target = start_target("throng", "errors", 2003)
    with recording(profile, "-p", target.pid) as recorder:
        ask(target)
        text = finish(recorder, stop=True)
    report = report_of(profile)
    calls = calls_in(report)
    failing = [calls["close"], *(calls[f"syscall_{2000 + i}"] for i in range(11))]
    counted = sum(sum(call["errors"].values()) for call in failing)
    assert sum(call["calls"] for call in failing) == 2003 * (3 + 11)
    assert counted + report["lost"]["errors_not_counted"] == 2003 * (3 + 11)
    assert "errors not counted" in text


def test_a_full_map_of_calls(compiled, profile):
    """The same program, with and without 307 more kinds of call."""
    totals = []
    for kinds in 0, 307:
        result = run("record", "-o", profile, "--", compiled("throng"), "calls", kinds, input="\n")
        assert result.returncode == 0, result.stderr
        report = report_of(profile)
        lost = report["lost"].get("calls_of_too_many_kinds", 0)
        assert bool(lost) == bool(kinds)
        totals.append(sum(call["calls"] for call in report["syscalls"]) + lost)
    assert totals[1] - totals[0] == 3 * 307


@pytest.mark.skipif(platform.machine() != "x86_64", reason="sets x86-64 registers")
def test_skipped_runs_and_an_iterator_that_asks_for_another_read(compiled, witness, profile):
    probe = [bundled_file("bin/loopprof-probe"), "-p", str(witness.pid), "-i", "0.1", "-d", "0.3"]
    with (
        profile.open("w") as output,
        subprocess.Popen(
            [compiled("feign_kernel"), *probe], stdout=output, stderr=subprocess.PIPE
        ) as process,
    ):
        assert process.stderr.readline().startswith(b"attached to 1 thread")
    assert process.returncode == 0
    report = report_of(profile)
    assert [each["tid"] for each in report["unfinished_calls"]] == [witness.pid]
    skipped = report["lost"]["probe_runs_skipped"]
    assert (skipped > 0, skipped % 13) == (True, 0)
    assert f"{skipped} probe runs skipped" in run("report", profile).stdout
