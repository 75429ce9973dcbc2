"""When there are no stacks, or only those of stalls, the rest is recorded as ever."""

import subprocess

import pytest

from support.cli import LOOPPROF, assert_refused, report_of, run
from support.shops import unwinder_under

pytestmark = pytest.mark.untimed


def test_no_stacks(start_shop, watching, profile):
    shop = start_shop("c")
    with watching(shop.pid, "--no-stacks") as report:
        assert not unwinder_under(None)
        shop.ask(b"s")
    assert (report["functions"], report["stacks"], report["ids"]) == (None, None, ["loop-stall"])
    assert report["stalls"][0]["stack"] == []
    assert_refused(run("report", profile, "--format", "folded", "--stacks"), 1, "--no-stacks")


def test_a_host_that_forbids_perf_events(start_shop, compiled, profile):
    shop = start_shop("c")
    command = [compiled("without_perf"), LOOPPROF, "record", "-p", str(shop.pid), "-o", profile]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as recorder:
        assert recorder.stderr.readline().startswith("attached")
        shop.ask(b"c")
        shop.ask(b"s")
        recorder.terminate()
        assert "forbids perf events" in recorder.stdout.read()
    report = report_of(profile)
    assert (report["functions"], report["requests"][0]["count"]) == (None, 2)
    culprits = {stall["culprit"]["function"] for stall in report["stalls"]}
    assert culprits == {"rebuild_index", "fetch_profile"}


def test_under_a_budget_only_stalls_have_stacks(start_shop, watching):
    shop = start_shop("c")
    with watching(shop.pid, "--budget", "50%") as report:
        for _ in range(10):
            shop.ask(b"s")
    assert report["functions"] is None
    assert "fetch_profile" in {(each["culprit"] or {}).get("function") for each in report["stalls"]}
