"""With maps made too small for the target, each script tracer says what it lost."""

import shutil
from collections import Counter

import pytest

import loopprof
from loopprof.collectors.tracers.scripted import bcc, bpftrace
from loopprof.collectors.tracers.scripted.dtrace import DTraceTracer
from loopprof.collectors.tracers.scripted.tracer import write_edited
from support.cli import REPOSITORY
from support.processes import wait_until_idle
from support.tracers import with_script_tracers

pytestmark = pytest.mark.untimed

KEYS = 256
# What tests/targets/unknown_calls.c makes.
ERRORS = 401
CALLS = ERRORS + 1
THREADS = 509


@pytest.fixture
def record(tracer, profile, monkeypatch, tmp_path):
    """Returns the rows of the report, and its losses."""
    probes = shutil.copytree(REPOSITORY / "probes/bcc", tmp_path / "probes/bcc")
    write_edited(probes / "syscalls.c", {"MAX_KEYS = 32768": f"MAX_KEYS = {KEYS}"}, probes)
    monkeypatch.setattr(bcc, "bundled_file", tmp_path.joinpath)
    monkeypatch.setattr(bpftrace, "_MAP_KEYS", KEYS)

    def run(target, dtrace_edits):
        script = write_edited(DTraceTracer().source(), dtrace_edits, tmp_path)
        monkeypatch.setattr(DTraceTracer, "source", lambda _: script)
        wait_until_idle(target.pid)
        options = {"pids": [target.pid], "tracer": tracer, "on_attached": target.release}
        report = loopprof.record(profile, **options).report
        assert report.complete
        return report.syscalls, Counter(report.lost)

    return run


@with_script_tracers
def test_more_kinds_of_call_than_a_map_holds(tracer, record, start_target):
    rows, lost = record(start_target("unknown_calls"), {"aggsize=8m": "aggsize=16k"})
    calls_missed = CALLS - sum(row.calls for row in rows)
    errors_missed = ERRORS - sum(sum(row.errors.values()) for row in rows)
    assert min(calls_missed, errors_missed) > 0
    if tracer == "dtrace":
        # All its aggregations share one map, and each update that fails is a drop.
        assert lost["aggregation_drops"] >= calls_missed + errors_missed
    else:
        assert lost["calls_without_room"] == calls_missed
        # The host's other threads may fill bpftrace's map of threads, which hides a return.
        assert 0 <= errors_missed - lost["errors_not_counted"] <= lost["returns_not_seen"]


@pytest.mark.parametrize(
    ("tracer", "cause"),
    [
        ("bcc", "threads_not_followed"),
        ("bpftrace-newest", "returns_not_seen"),
        ("dtrace", "dynamic_variable_drops"),
    ],
    indirect=["tracer"],
)
def test_more_threads_than_a_map_holds(record, start_target, cause):
    _, lost = record(start_target("crowd", "threads", THREADS), {"varsize=16m": "varsize=4k"})
    assert lost[cause] >= THREADS - KEYS
