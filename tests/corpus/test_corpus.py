"""Every sick server is named rightly, no healthy one alarms, and `diff` sees each cure."""

import json
import os
from concurrent.futures import ProcessPoolExecutor, wait

import pytest
from typer.testing import CliRunner

from corpus.attempts import HEADING, attempt
from corpus.cases import CASES
from corpus.judging import judge
from loopprof.cli import application
from support.cli import unavailable

QUICK = [case for case in CASES.values() if not case.script_only]
# Light cases come first, and run side by side. Each of the others has the machine to itself.
NAMES = [case.name for case in sorted(QUICK, key=lambda case: case.fills_a_core)]
FIXES = [case.name for case in QUICK if case.cures]


def diff_of(before, after, out):
    words = ["diff", "--fail-on-regression", "--format", "json", "-o", out, before, after]
    result = CliRunner().invoke(application(["diff"]), [*map(str, words)], catch_exceptions=False)
    return result.exit_code, json.loads(out.read_text())


class Runs:
    """Runs each case once, however many tests ask for it."""

    def __init__(self, folder, pool):
        self.folder, self.pool, self.started = folder, pool, {}

    def profile(self, name):
        return self.folder / f"{name}.loopprof"

    def start(self, name):
        if name not in self.started:
            self.started[name] = self.pool.submit(attempt, name, self.profile(name))

    def outcome(self, name):
        if name not in self.started:
            wait(self.started.values())
            self.start(name)
        status, line = self.started[name].result()
        if status == "skipped":
            pytest.skip(line)
        assert status != "ERROR", line
        return status, line


@pytest.fixture(scope="module")
def runs(request, tmp_path_factory):
    if os.geteuid() != 0:
        unavailable("tracing needs root; scripts/test uses sudo")
    pool = ProcessPoolExecutor(2)
    runs = Runs(tmp_path_factory.mktemp("corpus"), pool)
    for item in request.session.items:
        if getattr(item, "function", None) is test_the_verdict:
            case = CASES[item.callspec.params["name"]]
            if not case.fills_a_core:
                runs.start(case.name)
    yield runs
    pool.shutdown(cancel_futures=True)


@pytest.mark.parametrize("name", NAMES)
def test_the_verdict(runs, name):
    status, line = runs.outcome(name)
    assert status == "ok", f"{runs.profile(name)}\n{HEADING}\n{line}"


def costs(witness):
    clients = witness.figures[0]
    return clients.mean_ns, clients.failures, witness.cpu / clients.count


@pytest.mark.parametrize("name", FIXES)
def test_diff_sees_the_cure(runs, name, tmp_path):
    names = CASES[name].cures, name
    for each in names:
        runs.outcome(each)
    profiles = [runs.profile(each) for each in names]
    sick, cured = map(judge, profiles)
    pairs = list(zip(costs(sick.witness), costs(cured.witness), strict=True))
    assert any(after < 0.8 * before for before, after in pairs), f"it cured nothing: {pairs}"

    status, diff = diff_of(*profiles, tmp_path / "forward.json")
    statuses = {each["id"]: each["status"] for each in diff["findings"]}
    for finding_id in set(sick.case.must) - set(cured.excused):
        assert statuses.get(finding_id) == "went", statuses
    assert {each for each, status in statuses.items() if status == "came"} <= set(cured.excused)
    # An alarm that is excused stands for a delay that the clients did meet, so it may fail.
    alarms = set(diff["regressions"])
    assert alarms <= set(cured.excused)
    assert (status, diff["verdict"]) == ((3, "worse") if alarms else (0, "better"))
    status, diff = diff_of(*reversed(profiles), tmp_path / "backward.json")
    assert (status, diff["verdict"]) == (3, "worse")
