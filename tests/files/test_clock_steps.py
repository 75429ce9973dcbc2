"""A per-call trace has wall-clock timestamps, and the wall clock can be stepped."""

import random

import pytest

import loopprof

pytestmark = pytest.mark.untimed

START_MS = 1_772_000_000_250
HOUR_MS = 3_600_000


def steady(step_ms=0):
    """A call every 10 ms for 40 s. The clock steps halfway through."""
    return [
        (START_MS + 10 * n + (step_ms if n >= 2000 else 0), ("epoll_wait", "recv")[n % 2], 900)
        for n in range(4000)
    ]


@pytest.fixture
def report_of(tmp_path):
    def report(calls, **options):
        path = tmp_path / "trace.csv"
        path.write_text("".join(f"{ms},{name},{ns}\n" for ms, name, ns in calls))
        return loopprof.report(path, **options)

    return report


@pytest.mark.parametrize("mixed", [False, True], ids=["one CPU", "several"])
@pytest.mark.parametrize("step_ms", [HOUR_MS, -HOUR_MS, 7000, -7000, -20_000])
def test_a_step_is_left_out_of_the_duration(report_of, step_ms, mixed):
    calls = steady(step_ms)
    if mixed:
        calls[1980:2020] = [call for cpu in range(4) for call in calls[1980 + cpu : 2020 : 4]]
    report = report_of(calls)
    assert report.duration_ns == pytest.approx(40e9, abs=30e6)
    assert [row.calls for row in report.syscalls] == [2000, 2000]
    assert report.sources[0].started_at.timestamp() == START_MS / 1000
    (warning,) = report.warnings
    assert f"{'forward' if step_ms > 0 else 'back'} by {abs(step_ms) // 1000:,} s" in warning
    assert report_of(calls, start=30.0).syscalls[0].calls == pytest.approx(500, abs=50)


@pytest.mark.parametrize("stamped_at", ["entry", "return"])
def test_a_long_wait_is_no_step(report_of, stamped_at):
    calls = steady(HOUR_MS)
    at_ms = calls[1999 if stamped_at == "entry" else 2000][0]
    calls.insert(2000, (at_ms, "epoll_wait", HOUR_MS * 10**6))
    report = report_of(calls)
    assert (report.duration_ns, report.warnings) == (3_639_991_000_000, [])


@pytest.mark.parametrize(
    "order",
    [
        lambda calls: calls[::-1],
        lambda calls: calls[1200::-1],
        lambda calls: sorted(calls, key=lambda call: call[1]),
        lambda calls: random.Random(1).sample(calls, len(calls)),
    ],
    ids=["reversed", "short and reversed", "by name", "shuffled"],
)
def test_lines_in_another_order_are_no_step(report_of, order):
    calls = order(steady())
    assert report_of(calls) == report_of(sorted(calls))


def test_without_waits_a_silence_may_be_either(report_of):
    report = report_of(call for call in steady(HOUR_MS) if call[1] == "recv")
    assert report.duration_ns > HOUR_MS * 10**6
    assert "taken for idle time" in report.warnings[0]
