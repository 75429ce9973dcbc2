"""`report --format pprof`, `--format folded` and `--format csv`."""

import csv
import os
import re
import subprocess
from collections import Counter

import pytest

import loopprof
from support.calibrations import calibration
from support.cli import LOOPPROF, assert_refused, report_of, run
from support.exports import folded_stacks, pprof
from support.pages import answering, request_header, turns
from support.profiles import FOOTER, header, interval, thread, write_profile

# Go 1.25 and later compile pprof when it is first used.
pytestmark = [pytest.mark.untimed, pytest.mark.timeout(400)]


def flat_figures(path, kind):
    """pprof's own total, and its figure for each leaf."""
    text = pprof(path, "-top", "-nodefraction=0", "-unit=ns", f"-sample_index={kind}")
    rows = re.findall(r"^ *(\d+)(?:ns)? +\S+% +\S+% +\S+ +\S+% +(.*)$", text, re.MULTILINE)
    total = int(re.search(r"of (\d+)(?:ns)? total", text)[1])
    return total, {name: int(figure) for figure, name in rows if int(figure)}


@pytest.fixture
def fleet(tmp_path):
    """Two calibrated hosts. The second thread's figures would be negative if not held at zero."""
    short = thread(tid=8, name="helper", cpu_ns=50, calls={"futex": [99, 99, 700, 300, 9, 0]})
    sleeper = thread(tid=9, name="pool", calls={"futex": [7, 7, 90_000, 80_001, 9, 0]})
    paths = []
    for name in "web1", "web2":
        host = header()["host"] | {"name": name}
        records = header(host=host), calibration(host=host), interval(0, thread(), short, sleeper)
        paths.append(write_profile(tmp_path / name, *records, FOOTER))
    return paths


def test_pprof_finds_the_figures_of_the_json_report(fleet, tmp_path):
    report, out = report_of(*fleet), tmp_path / "out.pb.gz"
    assert run("report", *fleet, "--format", "pprof", "-o", out).returncode == 0

    def column(key):
        return {row["name"]: row[key] for row in report["syscalls"] if row[key]}

    cpu = report["cpu"]
    rest = {"[user space]": cpu["user_ns"], "[tracer]": cpu["tracer_ns"]}
    assert flat_figures(out, "cpu") == (cpu["total_ns"], column("corrected_cpu_ns") | rest)
    for kind, key in ("calls", "calls"), ("blocked", "blocked_ns"), ("wall", "wall_ns"):
        assert flat_figures(out, kind) == (sum(column(key).values()), column(key))
    traces = pprof(out, "-traces")
    assert "Type: cpu" in traces
    assert re.search(r"futex\n +pool-9\n +server/7\n +web2\n", traces)


def test_pprof_of_a_per_call_trace_has_no_cpu_and_folded_is_refused(tmp_path):
    trace, out = tmp_path / "trace.csv", tmp_path / "out.pb.gz"
    trace.write_text("1000,read,5000\n1200,read,700\n")
    out.write_bytes(loopprof.export(trace, format="pprof"))
    assert "\ncalls/count wall/nanoseconds[dflt]\n" in pprof(out, "-raw")
    assert_refused(run("report", trace, "--format", "folded"), 1, "did not measure", "pprof")


def test_pprof_is_not_written_to_a_terminal(profile):
    ours, theirs = os.openpty()
    command = [LOOPPROF, "report", write_profile(profile), "--format", "pprof"]
    result = subprocess.run(command, stdout=theirs, stderr=subprocess.PIPE, text=True)
    os.close(ours), os.close(theirs)
    assert result.returncode == 2
    assert "-o FILE" in result.stderr


def test_folded_stacks_are_host_process_thread_and_call(profile):
    assert loopprof.export(write_profile(profile), format="folded").decode().splitlines() == [
        "web1;server/7;server-7;[user space] 24000000",
        "web1;server/7;server-7;epoll_wait 4000000",
        "web1;server/7;server-7;read 12000000",
    ]


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(("by", "depth"), [(None, 4), ("process", 3), ("host", 2)])
def test_folded_stacks_sum_to_the_charge(fleet, by, depth, raw):
    report = loopprof.report(*fleet, raw=raw)
    stacks = folded_stacks(loopprof.export(*fleet, format="folded", by=by, raw=raw))
    assert sum(stacks.values()) == report.cpu.total_ns
    assert {len(frames) for frames in stacks} == {depth}
    by_leaf = Counter()
    for frames, cpu_ns in stacks.items():
        by_leaf[frames[-1]] += cpu_ns
    for row in report.syscalls:
        assert by_leaf[row.name] == (row.cpu_ns if raw else row.corrected_cpu_ns)


def test_a_name_cannot_break_a_folded_line(profile):
    name = "a;b 7\nc\t\u2028\r"
    host = header()["host"] | {"name": name}
    write_profile(profile, header(host=host), interval(0, thread(name=name)), FOOTER)
    stacks = folded_stacks(loopprof.export(profile, format="folded"))
    spelled = r"a\x3bb_7\nc\t\u2028\r"
    assert stacks[spelled, f"{spelled}/7", f"{spelled}-7", "read"] == 3_000_000
    assert len(stacks) == 3


RELEASED_COLUMNS = (
    "name,role,calls,errors,bytes,cpu_ns,corrected_cpu_ns,blocked_ns,wall_ns,wall_p50_ns,"
    "wall_p99_ns,wall_max_ns,cpu_margin_ns,calls_margin,"
)


def csv_rows(*paths, **options):
    return list(
        csv.DictReader(loopprof.export(*paths, format="csv", **options).decode().splitlines())
    )


@pytest.mark.parametrize("by", [None, "host", "process", "thread"])
def test_the_csv_has_the_cost_of_a_request(profile, by):
    write_profile(profile, request_header(), calibration(), answering(0, turns({1: 5})), FOOTER)
    rows = {row["name"]: row for row in csv_rows(profile, by=by)}
    assert RELEASED_COLUMNS in ",".join(rows["read"])
    assert (rows["read"]["calls_per_request"], rows["read"]["bytes_per_call"]) == ("4.0", "32.0")
    assert sum(float(row["cpu_per_request_ns"]) for row in rows.values()) == pytest.approx(2e6)


def test_in_the_csv_each_host_is_divided_by_its_own_requests(tmp_path):
    old = write_profile(
        tmp_path / "old", header(host=header()["host"] | {"name": "old"}), interval(0), FOOTER
    )
    new = [
        write_profile(tmp_path / str(n), request_header(), answering(n, turns({1: n})), FOOTER)
        for n in (2, 6)
    ]
    reads = [row for row in csv_rows(old, *new, by="host") if row["name"] == "read"]
    assert {row["group"]: row["calls_per_request"] for row in reads} == {"old": "", "web1": "5.0"}
