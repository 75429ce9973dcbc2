"""`--from` and `--to` on a real recording of three 300 ms stalls, in intervals of 0.5 s."""

import pytest

import loopprof
from support.cli import REPOSITORY, report_of
from support.profiles import write_profile

pytestmark = pytest.mark.untimed

STALLS = REPOSITORY / "tests/formats/v1/stalls.loopprof"


@pytest.mark.parametrize(
    ("start", "end", "overlapping"),
    [(None, 0.4, [0, 1]), (None, 0.9, [0, 1, 2]), (0.6, 0.9, [1, 2]), (1.05, None, [2])],
)
def test_a_stall_that_overlaps_the_range_is_whole(start, end, overlapping):
    whole = sorted(loopprof.report(STALLS).stalls, key=lambda stall: stall.at)
    report = loopprof.report(STALLS, start=start, end=end)
    assert sorted(report.stalls, key=lambda stall: stall.at) == [whole[n] for n in overlapping]
    assert "had not ended" not in loopprof.render(report)


def test_a_stall_that_outlasts_the_recording_has_still_not_ended(profile):
    profile.write_text("".join(STALLS.read_text().splitlines(keepends=True)[:3]))
    assert [each.ongoing for each in loopprof.report(profile, end=0.9).stalls].count(True) == 1


def test_the_range_used_is_told_unless_it_is_the_one_asked_for(profile, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    write_profile(profile)
    (warning,) = loopprof.report(profile, start=0.7, end=3.2).warnings
    assert f"the range used is 1.000 s to 3.000 s of {profile}." in warning
    (warning,) = report_of(profile, "--from", "23:59:59.2")["warnings"]
    assert "1.000 s to 4.000 s" in warning
    assert loopprof.report(profile, start=1, end=3).warnings == []
