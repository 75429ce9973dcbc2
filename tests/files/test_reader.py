"""Reading files that are cut short, damaged, huge, or saved on Windows."""

import json
import random
import resource

import pytest

import loopprof
from loopprof.collectors.errors import LoopprofError
from loopprof.collectors.model.histogram import pairs_in
from loopprof.collectors.model.listeners import MAX_LISTENERS
from loopprof.collectors.model.sums import MAX_NAMED_COUNTS
from loopprof.collectors.model.totals import MAX_CALL_NAMES, MAX_THREADS
from loopprof.collectors.reading.reader import read_profile
from loopprof.collectors.reading.time_range import TimeRange
from support.cli import REPOSITORY, assert_refused, run
from support.profiles import FOOTER, SECOND_NS, START_NS, header, interval, thread, write_profile

pytestmark = pytest.mark.untimed

SAMPLES = REPOSITORY / "tests/formats/v1"
MEMORY_CAP_BYTES = 400 << 20


def calls_of(report):
    return sum(row.calls for row in report.syscalls)


def test_the_hook_sees_each_interval_inside_the_window_once(profile):
    seen = []
    read_profile(
        [write_profile(profile), profile],
        TimeRange(1, 3),
        on_interval=lambda source, interval: seen.append((source.intervals, interval.start_ns)),
    )
    assert seen == [(1, START_NS + SECOND_NS), (2, START_NS + 2 * SECOND_NS)]


def cuts_of(content):
    """Around the end of every line, and at random between."""
    ends = [at for at, byte in enumerate(content) if byte == ord("\n")][:15]
    around = {end + step for end in ends for step in (-1, 0, 1, 2)}
    return sorted(around | set(random.Random(1).sample(range(len(content)), 40)))


@pytest.mark.parametrize("name", ["stalls.loopprof", "calibrated.loopprof", "budgeted.loopprof"])
def test_any_prefix_of_a_real_profile_opens_with_its_whole_intervals(name, profile):
    # With names of several bytes a character, so that some cuts fall inside one.
    content = (SAMPLES / name).read_bytes().replace(b'"server"', f'"{"é" * 200}"'.encode())
    for length in cuts_of(content):
        profile.write_bytes(content[:length])
        if length < content.index(b"\n"):
            with pytest.raises(LoopprofError, match="not a profile"):
                loopprof.report(profile)
            continue
        *lines, _ = content[: length + 1].split(b"\n")
        records = [json.loads(line) for line in lines]
        intervals = [record for record in records if record["type"] == "interval"]
        report = loopprof.report(profile)
        assert report.duration_ns == sum(each["end_ns"] - each["start_ns"] for each in intervals)
        assert (report.complete, report.lost) == (records[-1]["type"] == "footer", {})
        if not report.sampling:
            rows = [row for each in intervals for row in each["threads"]]
            assert calls_of(report) == sum(
                call[0] for row in rows for call in row["calls"].values()
            )
        assert loopprof.render(report)


@pytest.mark.parametrize("name", ["bpftrace.txt", "dtrace.txt"])
def test_a_longer_prefix_of_a_scripts_output_never_has_fewer_calls(name, profile):
    content, calls = (SAMPLES / name).read_bytes(), []
    first_totals = content.index(b"\n", content.index(b"@written_totals"))
    for length in sorted(random.Random(1).sample(range(first_totals, len(content)), 20)):
        profile.write_bytes(content[:length])
        calls.append(calls_of(loopprof.report(profile)))
    calls.append(calls_of(loopprof.report(SAMPLES / name)))
    assert calls == sorted(calls)


@pytest.mark.parametrize(
    "bad",
    [
        interval(1, end_ns=START_NS),
        interval(1, covered_ns=2 * SECOND_NS),
        interval(0),
        interval(1, type="INTERVAL"),
        interval(1, thread(cpu_ns=-1)),
        interval(1, thread(cpu_ns=2**64 - 1)),
        interval(1, histograms={"read": [[5, 1], [10**6, 1]]}),
        interval(1, histograms={"read": [[5, *[1] * 1000]]}),
        interval(1, histograms={"read": [[5]]}),
    ],
    ids=[
        *("reversed", "overfull", "repeated", "misnamed", "negative", "wrapped"),
        *("no such bucket", "a run past the last bucket", "a run with no count"),
    ],
)
def test_an_impossible_interval_is_left_out_and_counted(profile, bad):
    report = loopprof.report(
        write_profile(profile, header(), interval(0), bad, interval(2), FOOTER)
    )
    assert (report.duration_ns, calls_of(report), report.lost) == (2e9, 60, {"damaged_lines": 1})


def test_a_run_of_buckets_counts_as_its_pairs(profile):
    as_runs = interval(0, histograms={"read": [[40, 3, 0, 9], [77, 1]]})
    as_pairs = interval(1, histograms={"read": [[77, 2], [42, 1], [41, 5]]})
    (source,) = read_profile([write_profile(profile, header(), as_runs, as_pairs, FOOTER)]).sources
    assert dict(pairs_in(source.measured.histograms["read"])) == {40: 3, 41: 5, 42: 10, 77: 3}


def test_an_interval_after_the_footer_is_of_another_recording(profile):
    report = loopprof.report(write_profile(profile, header(), interval(0), FOOTER, interval(9)))
    assert (calls_of(report), report.lost) == (30, {"damaged_lines": 1})


def test_a_saved_profile_still_says_what_privilege_it_lacked(profile):
    write_profile(profile, header(lacked="CAP_SYS_PTRACE"), interval(0), FOOTER)
    assert "without CAP_SYS_PTRACE" in loopprof.report(profile).warnings[0]


def test_what_has_no_end_is_bounded_and_still_counted(profile):
    def second(n):
        names = [f"{n}_{each}" for each in range(1100)]
        rows = [{"pid": 10_000 * n + pid, "tid": 1, "cpu_ns": 1} for pid in range(4000)]
        calls = {name: [1, 1, 1, 1, 1, 0] for name in names}
        calls["read"] = [1100, 1, 1, 1, 1, 0, dict.fromkeys(names, 1)]
        listener = {"address": "x", "pids": [], "backlog": 1, "queue_max": 2}
        listeners = [listener | {"inode": 1000 * n + each} for each in range(100)]
        listeners[50]["drops"] = {"accept_queue_full": 1}
        return interval(n, thread(calls=calls, cpu_ns=0), *rows, listeners=listeners)

    write_profile(profile, header(), *map(second, range(3)), FOOTER)
    assert len(read_profile([profile]).threads()) == MAX_THREADS + 1
    report = loopprof.report(profile)
    assert (len(report.syscalls), calls_of(report)) == (MAX_CALL_NAMES + 1, 6600)
    errors = next(row.errors for row in report.syscalls if row.name == "read")
    assert (len(errors), sum(errors.values())) == (MAX_NAMED_COUNTS + 1, 3300)
    assert report.cpu.total_ns == 12_000
    assert len(report.listeners) <= MAX_LISTENERS
    assert len(report.listeners) + report.lost["listeners_not_kept"] == 300
    assert sum(listener.drops for listener in report.listeners) == 3


def run_capped(*arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP_BYTES, MEMORY_CAP_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    return run("report", *arguments, preexec_fn=cap)


def test_endless_input_is_refused_under_a_memory_cap(profile):
    assert_refused(run_capped("/dev/zero"), 1, "line of over 16 MB")
    assert_refused(run_capped(write_profile(profile), "--calibration", "/dev/zero"), 1, "1 MB")


def test_deep_or_crowded_lines_are_left_out_under_a_memory_cap(profile):
    start = '{"type":"interval","start_ns":0,"end_ns":1,"covered_ns":1,'
    deep = start + '"news":' + "[" * 4_000_000 + "]" * 4_000_000 + "}\n"
    crowded = start + '"threads":[' + "{}," * 5_000_000 + "{}]}\n"
    first, *rest = write_profile(profile).read_text().splitlines(keepends=True)
    profile.write_text("".join([first, deep, crowded, *rest]))
    result = run_capped(profile, "--format", "json")
    assert json.loads(result.stdout)["lost"] == {"damaged_lines": 2}


@pytest.mark.parametrize(
    "name",
    [
        "stalls.loopprof",
        "bcc.txt",
        "bpftrace.txt",
        "dtrace.txt",
        "per-call.csv",
        "calibration.json",
    ],
)
def test_a_trip_through_windows_changes_nothing_or_is_named(name, tmp_path):
    def report_with(path):
        if name == "calibration.json":
            return loopprof.report(SAMPLES / "calibrated.loopprof", calibration=path)
        return loopprof.report(path)

    text, path = (SAMPLES / name).read_text(), tmp_path / name
    path.write_text("\n" + text.replace("\n", " \n\n"), "utf-8-sig", newline="\r\n")
    assert report_with(path) == report_with(SAMPLES / name)
    for encoding in "utf-16-le", "utf-16-be":
        path.write_text("\ufeff" + text, encoding, newline="\r\n")
        with pytest.raises(LoopprofError, match="UTF-16, which PowerShell"):
            report_with(path)
