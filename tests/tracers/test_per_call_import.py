"""`report` reads traces that have a milliseconds,name,nanoseconds line for each call."""

import math
import random
import tracemalloc

import pytest

import loopprof
from loopprof.collectors.errors import LoopprofError

pytestmark = pytest.mark.untimed

TRACE = "1000,epoll_wait,5000\n1200,recv,700\n3100,epoll_wait,9000\n3999,kevent,40\n"
FIGURES = {"epoll_wait": (2, 14000, 9000), "recv": (1, 700, 700), "kevent": (1, 40, 40)}


@pytest.fixture
def report_of(tmp_path):
    def report(text, **options):
        path = tmp_path / "trace.csv"
        path.write_bytes(text.encode())
        return loopprof.report(path, **options)

    return report


def figures(report):
    return {row.name: (row.calls, row.wall_ns, row.wall_max_ns) for row in report.syscalls}


def test_what_a_trace_lacks_is_null_and_calls_rank_by_wall_time(report_of):
    report = report_of(TRACE)
    assert figures(report) == FIGURES
    assert [(row.name, row.role) for row in report.syscalls] == [
        ("epoll_wait", "wait"),
        ("recv", "receive"),
        ("kevent", "wait"),
    ]
    assert {(row.cpu_ns, row.blocked_ns, row.errors, row.bytes) for row in report.syscalls} == {
        (None, None, None, None)
    }
    assert (report.cpu.total_ns, report.duration_ns, report.lost) == (None, 3_000_000_000, {})
    assert "wall time" in loopprof.render(report)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TRACE.replace("\n", "\r\n"),
        TRACE.replace(",", ";"),
        TRACE.replace(",", "\t"),
        TRACE.replace(",", ", ").rstrip(),
        TRACE.replace("\n", ",,\n,,,,\n"),
        "".join('"' + line.replace(",", '","') + '"\n' for line in TRACE.splitlines()),
        "Run 7\n\nmilliseconds,name,nanoseconds\n" + TRACE,
        "Attaching 12 probes...\n" + TRACE + "\n\n@start[4242]: 99\n",
        TRACE.replace(",e", ",tracepoint:syscalls:sys_exit_e").replace("kev", "compat11.kev"),
        "".join(reversed(TRACE.splitlines(keepends=True))),
    ],
)
def test_other_spellings_give_the_same_report(report_of, text):
    report = report_of(text)
    assert (figures(report), report.duration_ns, report.lost) == (FIGURES, 3_000_000_000, {})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TRACE + "4000,recv,1.2E+06\n", "line 5: '1.2E+06'"),
        (TRACE + '4000,recv,"1,234"\n', "line 5: '1,234'"),
        (TRACE + "4000,recv,-3\n", "line 5: '-3'"),
        (TRACE + "4.000,recv,3\n", "line 5: '4.000'"),
        (TRACE + "4000,recv.,3\n", "not the name of a call"),
        (TRACE + "4000,=cmd(),3\n", "not the name of a call"),
        ("nanoseconds,name,milliseconds\n" + TRACE, "line 1: the columns are in another order"),
    ],
)
def test_a_doubtful_value_is_refused_with_its_line(report_of, text, cause):
    with pytest.raises(LoopprofError) as raised:
        report_of(text)
    assert cause in str(raised.value)


def test_what_the_tracer_dropped_is_lost(report_of):
    report = report_of(TRACE + "Lost 17 events\ndtrace: 5 drops on CPU 0\n4000,re")
    assert figures(report) == FIGURES
    assert report.lost == {"calls_not_printed": 22, "damaged_lines": 1}


def test_a_window_takes_whole_seconds(report_of):
    assert figures(report_of(TRACE, end=1.0)) == {
        "epoll_wait": (1, 5000, 5000),
        "recv": (1, 700, 700),
    }


def test_a_long_trace_streams_and_keeps_its_percentiles(tmp_path):
    randomness = random.Random(1)
    durations = [int(randomness.lognormvariate(9, 1.5)) for _ in range(100_003)]
    path = tmp_path / "trace.csv"
    path.write_text("".join(f"{n // 50},send,{ns}\n" for n, ns in enumerate(durations)))

    tracemalloc.start()
    (row,) = loopprof.report(path).syscalls
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    durations.sort()
    assert (row.calls, row.wall_ns, row.wall_max_ns) == (100_003, sum(durations), durations[-1])
    for measured, share in (row.wall_p50_ns, 0.5), (row.wall_p99_ns, 0.99):
        assert measured == pytest.approx(durations[math.ceil(100_003 * share) - 1], rel=0.032)
    assert peak_bytes < path.stat().st_size / 2
