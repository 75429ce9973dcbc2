import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from server.harness import LINUX_MECHANISMS, LOOPPROF, eventually, loopprof

from support.processes import state_of

pytestmark = pytest.mark.untimed

STARTS_BOTH = """
import time
from loopprof.lab.load import LoadOptions, running_load
from loopprof.lab.server import running_server
options = LoadOptions(rate=1, duration_s=60)
with running_server() as server, running_load(server.url, options) as load:
    print(server.pid, load.pid, flush=True)
    time.sleep(60)
"""


def test_list():
    assert sorted(loopprof("server", "--list").stdout.split()) == sorted(LINUX_MECHANISMS)


def test_server_and_load_together():
    command = [*LOOPPROF, "server", "--listen", "127.0.0.1:0", "--accept-limit", "inf"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            address = server.stderr.readline().removeprefix("listening on ").strip()
            text = loopprof("load", f"http://{address}/", "--requests", 1009)
            data = loopprof("load", address, "--requests", 7, "--format", "json")
            missing = loopprof("load", f"{address}/missing", "--requests", 3)
            taken = loopprof("server", "--listen", address)
        finally:
            server.send_signal(signal.SIGINT)
        assert json.load(server.stdout)["replies"] == 1009 + 7 + 3
    assert server.returncode == 0
    assert "1,009 of 1,009 requests" in text.stdout
    assert json.loads(data.stdout)["replies"] == 7
    assert (missing.returncode, "status 3" in missing.stdout) == (1, True)
    assert (taken.returncode, "already in use" in taken.stderr) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("server --mechanism kqueue", 1, "lacks the mechanism kqueue"),
        ("server --mechanism epol", 2, "no mechanism 'epol'"),
        ("server --accept-limit 0", 2, "--accept-limit takes"),
        ("server --listen 127.0.0.1:70000", 2, "not an address and a port"),
        ("server --root /dev/null", 2, "--root needs a folder"),
        ("server --listen 127.0.0.1:0 --cpu 1000", 1, "cannot run on CPU 1000"),
        ("load", 2, "give either a URL"),
        ("load {https}", 2, "not a plain HTTP address"),
        ("load {url} --rate nan", 2, "--rate takes"),
        ("load {url} --workload big", 2, "no workload 'big'"),
        ("load {url} --idle 999999", 1, "open files"),
    ],
)
def test_bad_input_names_the_cause(serve, arguments, status, message):
    with serve("poll") as server:
        result = loopprof(
            *arguments.format(url=server.url, https=f"https://{server.address}").split()
        )
    assert result.returncode == status
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_neither_program_outlives_a_killed_driver():
    with subprocess.Popen([sys.executable, "-c", STARTS_BOTH], stdout=subprocess.PIPE) as driver:
        children = [Path(f"/proc/{int(pid)}") for pid in driver.stdout.readline().split()]
        assert [state_of(child) in "RSD" for child in children] == [True, True]
        driver.kill()
    eventually(lambda: all(state_of(child) in "XZ" for child in children))
