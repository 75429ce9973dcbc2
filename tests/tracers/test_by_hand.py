"""`report` reads what a script prints when it is run by hand, today's and every earlier one."""

import re
import signal
import subprocess
from pathlib import Path

import pytest
from test_counts import CHILDREN, THREADS

from support.cli import REPOSITORY, calls_in, report_of, wait_for
from support.processes import descendants
from support.tracers import with_script_tracers

pytestmark = pytest.mark.untimed

PROBES = REPOSITORY / "probes"
COMMANDS = {
    "bcc": ["/usr/bin/python3", PROBES / "bcc/syscalls.py"],
    "bpftrace": ["bpftrace", PROBES / "bpftrace/syscalls.bt"],
    "dtrace": ["dtrace", "-s", PROBES / "dtrace/syscalls.d", "-p"],
}
LAST_TOTALS = re.compile(r"(loopprof final|@end_ns).*@written_totals.*\n", re.DOTALL)
# Real output for tests/targets/traffic.c. Add to these, but never change one.
SAMPLES = Path(__file__).with_name("samples")


def run_by_hand(tracer, target, totals):
    # The supervisor only mounts tracefs, and spares us the seconds that DTrace takes to exit.
    command = ["sh", PROBES / "supervise.sh", "--tracefs", *COMMANDS[tracer], str(target.pid)]
    with (
        totals.open("w") as output,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output) as supervisor,
    ):
        wait_for(lambda: "loopprof start" in totals.read_text(), timeout_s=60)
        target.run_to_exit()
        if tracer != "dtrace":
            (script,) = (each for each in descendants(supervisor.pid) if each.name() != "sh")
            script.send_signal(signal.SIGINT)
        wait_for(lambda: LAST_TOTALS.search(totals.read_text()))


@with_script_tracers
def test_a_script_run_now(tracer, start_target, tmp_path):
    target = start_target("family")
    totals = tmp_path / "totals.txt"
    run_by_hand(tracer, target, totals)
    report = report_of(totals)
    assert calls_in(report)["epoll_pwait"]["calls"] == THREADS + CHILDREN
    assert (report["complete"], report["lost"]) == (True, {})
    assert report["sources"][0]["target"]["processes"] == [{"pid": target.pid, "name": "family"}]
    assert 0 < report["cpu"]["syscall_ns"] < report["cpu"]["total_ns"]


@pytest.mark.parametrize("name", ["bcc-0.26", "bpftrace-0.17", "bpftrace-0.27", "dtrace-2.0.7"])
def test_a_stored_sample_of_format_1(name):
    report = report_of(SAMPLES / f"format-1-{name}.txt")
    received = calls_in(report)["recvfrom"]
    assert (report["complete"], report["lost"]) == (True, {})
    assert (received["calls"], received["bytes"]) == (101 + 53 + 11, 101 * 13)
    assert received["errors"] == {"EAGAIN": 53, "EBADF": 11}
    assert 0 < received["wall_p50_ns"] <= received["wall_max_ns"] < received["wall_ns"]
