"""The last seconds of a running recording give the report that `report --from` would."""

import pytest

from loopprof import api
from loopprof.collectors.model.recent import Recent
from loopprof.reports.analysis.build import build_report
from loopprof.reports.analysis.episodes import WatchedProfile
from loopprof.reports.analysis.findings.scene import Scene
from loopprof.watching import WatchedRecent
from support.calibrations import calibration
from support.profiles import (
    FOOTER,
    SECOND_NS,
    START_NS,
    decoded,
    header,
    interval,
    thread,
    write_profile,
)

pytestmark = pytest.mark.untimed


def following(records, span_s):
    recent = Recent(span_s)
    for record in decoded(records):
        recent.add(record)
    return recent


def reads(count):
    return thread(calls={"read": [count, count, 1000 * count, 1000 * count, 1000, count]})


def reads_in(profile):
    return build_report(profile).syscalls[0].calls


def test_only_the_last_seconds_count():
    recent = following([header(), *(interval(n, reads(10**n)) for n in range(5))], 3)
    assert reads_in(recent.profile()) == 11100
    assert reads_in(recent.profile(1)) == 10000
    assert build_report(recent.profile()).duration_ns == 3 * SECOND_NS


@pytest.mark.parametrize("calibrations", [[], [calibration()]])
@pytest.mark.parametrize("budget", [None, 0.01])
def test_it_matches_the_report_of_the_same_seconds(profile, budget, calibrations):
    window = {"covered_ns": SECOND_NS // 10, "unobserved": {"cpu_ns": 80_000_000}} if budget else {}
    intervals = [interval(n, reads(100 + 7 * n), **window) for n in range(9)]
    records = [header(budget=budget), *calibrations, *intervals]
    report = build_report(following(records, 4).profile())
    assert report == api.report(write_profile(profile, *records, FOOTER), start=5)
    assert report.correction.applied == bool(calibrations)
    assert bool(report.sampling) == bool(budget)


def test_a_finding_passes_with_its_cause():
    failing = thread(calls={"accept4": [9, 9, 900, 900, 100, 0, {"EMFILE": 9}]})
    records = [header(roles={"accept4": "accept"}), interval(0, failing), interval(1), interval(2)]
    assert [each.id for each in build_report(following(records, 3).profile()).findings] == [
        "fd-limit"
    ]
    assert not build_report(following(records, 2).profile()).findings


@pytest.mark.parametrize("step_ns", [SECOND_NS, SECOND_NS // 2])
def test_quiet_stretches_are_judged_once_and_the_verdict_is_the_same(step_ns, monkeypatch):
    failing = thread(calls={"accept4": [9, 9, 900, 900, 100, 0, {"EMFILE": 9}]})
    recent = WatchedRecent(20)
    records = [header(roles={"accept4": "accept"})]
    for at_ns in range(0, 30 * SECOND_NS, step_ns):
        times = {"start_ns": START_NS + at_ns, "end_ns": START_NS + at_ns + step_ns}
        row = failing if at_ns // SECOND_NS in (5, 14, 15, 25) else thread()
        records.append(interval(0, row, covered_ns=step_ns, **times))
    for record in decoded(records):
        recent.add(record)
    judged = []
    with monkeypatch.context() as patch:
        set_up = Scene.__post_init__
        patch.setattr(Scene, "__post_init__", lambda scene: judged.append(set_up(scene)))
        watched = recent.watched()
    assert len(judged) == 3
    report = build_report(watched)
    assert report == build_report(recent.profile(kind=WatchedProfile))
    assert [(e.start_s, e.end_s) for e in report.findings[0].episodes] == [(14, 16), (25, 26)]


def test_an_interval_longer_than_the_span_is_kept():
    long = interval(0, reads(5), end_ns=START_NS + 60 * SECOND_NS)
    assert reads_in(following([header(), long], 10).profile()) == 5


def test_a_restart_starts_afresh():
    first = [header(), interval(0, reads(5)), {"type": "footer", "reason": "target-exited"}]
    assert following(first, 10).profile().sources[0].target_exited
    assert following([*first, header()], 10).profile() is None
    second = following([*first, header(), interval(1, reads(7))], 10).profile()
    assert reads_in(second) == 7
    assert not second.sources[0].target_exited
