"""Beside perf and py-spy, on the same run."""

import re
import signal
import subprocess
from collections import Counter
from contextlib import contextmanager

import psutil
import pytest

import loopprof
from support.exports import folded_stacks
from support.servers import real_server
from support.shops import cpu_s_of, shares_in

pytestmark = pytest.mark.slow
FIVE_POINTS = 0.05
# The scheduler charges a thread for waking an idle CPU, which no timer can sample. See stacks.md.
WAIT = "epoll_wait"


@contextmanager
def beside(*command):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as other:
        try:
            yield
        finally:
            other.send_signal(signal.SIGINT)


def perf_shares(data):
    """Of each function, with what it calls, but for the wait."""
    command = ["perf", "script", "-i", data, "-F", "ip,sym", "--no-inline"]
    samples = subprocess.check_output(command, text=True).strip().split("\n\n")
    samples = [each for each in samples if WAIT not in each]
    counts = Counter(name for each in samples for name in set(re.findall(r"\w (\w+)", each)))
    return {name: count / len(samples) for name, count in counts.items()}


def load(server, pids, cpu_s):
    if server.request.startswith(b"PING"):
        command = f"redis-benchmark -q -p {server.port} -n 20000 -P 8 -t set,get,lpush,lrange_100"
    else:
        command = f"wrk -t1 -c16 -d1s {server.url}"
    enough_s = sum(map(cpu_s_of, pids)) + cpu_s
    while sum(map(cpu_s_of, pids)) < enough_s:
        subprocess.run(command.split(), check=True, capture_output=True)


@pytest.mark.timeout(240)
@pytest.mark.parametrize("name", ["redis", "nginx"])
def test_debians_servers_beside_perf(name, watching, profile, tmp_path):
    data = tmp_path / "perf.data"
    with real_server(name, tmp_path) as server:
        pids = [server.pid, *(child.pid for child in psutil.Process(server.pid).children())]
        perf = "perf", "record", "-qN", "-ecpu-clock", "-F251", "--call-graph=dwarf,16384", "-o"
        with watching(server.pid) as report, beside(*perf, data, "-p", ",".join(map(str, pids))):
            load(server, pids, cpu_s=10)
    stacks = folded_stacks(loopprof.export(profile, format="folded", stacks=True))
    whole_ns = sum(stacks.values())
    reach_main_ns = sum(ns for stack, ns in stacks.items() if "main" in stack)
    assert reach_main_ns >= 0.95 * whole_ns
    theirs = perf_shares(data)
    working = {stack: ns for stack, ns in stacks.items() if WAIT not in stack}
    names = [each["name"] for each in report["functions"] if name in (each["module"] or "")]
    ours = {
        each: sum(ns for stack, ns in working.items() if each in stack) / sum(working.values())
        for each in names
        if "+" not in each
    }
    top = sorted(ours, key=ours.get)[-15:]
    assert len(top) == 15
    assert {each: ours[each] for each in top} == pytest.approx(
        {each: theirs.get(each, 0) for each in top}, abs=FIVE_POINTS
    )


def test_python_beside_py_spy(start_shop, watching, tmp_path):
    shop, output = start_shop("asyncio"), tmp_path / "py-spy.txt"
    py_spy = "py-spy", "record", "--nonblocking", "--function", "--rate=251", "--format=raw", "-o"
    with watching(shop.pid) as report, beside(*py_spy, output, "-p", shop.pid):
        shop.keep_busy(b"m", cpu_s=10)
    stacks = folded_stacks(output.read_bytes())
    theirs = shares_in([(stack[-1].partition(" ")[0], count) for stack, count in stacks.items()])
    ours = shares_in([(each["name"], each["total_ns"]) for each in report["functions"]])
    assert ours == pytest.approx(theirs, abs=FIVE_POINTS)
