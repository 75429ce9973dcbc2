#!/usr/bin/env python3
"""How long `loopprof record` takes to attach, and what its probe holds and uses.

Run as root, after `scripts/setup`. The target is the reference server, under load.
"""

import os
import statistics
import subprocess
import time
from pathlib import Path

from bench.usage import children_of, usage_of

LOOPPROF = str(Path(__file__).resolve().parent.parent / ".venv/bin/loopprof")
ATTACHES = 11
SETTLE_S = 2
WATCH_S = 5


def start_recording(pid: int) -> tuple["subprocess.Popen[bytes]", float]:
    started_s = time.monotonic()
    command = [LOOPPROF, "record", "-p", str(pid), "-o", os.devnull]
    recorder = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    assert recorder.stderr
    if not any(line.startswith(b"attached") for line in recorder.stderr):
        raise SystemExit("loopprof did not attach. Are you root?")
    return recorder, time.monotonic() - started_s


def stop(process: "subprocess.Popen[bytes]") -> None:
    process.terminate()
    process.communicate()


def print_probe(recorder_pid: int) -> None:
    probe_pid = children_of(recorder_pid)[0]
    time.sleep(SETTLE_S)
    before = usage_of(probe_pid)
    time.sleep(WATCH_S)
    after = usage_of(probe_pid)
    own_bytes = after.own_bytes + Path(f"/proc/{probe_pid}/exe").stat().st_size
    print(f"maps and programs: {after.kernel_bytes / 1e6:.1f} MB")
    print(f"the probe's own memory, with its children and its file: {own_bytes / 1e6:.1f} MB")
    print(f"the probe's CPU: {after.core_share_since(before):.2%} of a core")


def main() -> None:
    server = subprocess.Popen(
        [LOOPPROF, "server", "--listen", "127.0.0.1:0"],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    try:
        assert server.stderr
        url = f"http://{server.stderr.readline().split()[-1].decode()}"
        delays_s = []
        for _ in range(ATTACHES):
            recorder, delay_s = start_recording(server.pid)
            stop(recorder)
            delays_s.append(delay_s)
        print(f"command to attached: {statistics.median(delays_s):.2f} s (median)")

        load = [LOOPPROF, "load", url, "--rate", "2000", "-d", str(SETTLE_S + WATCH_S + 1)]
        with subprocess.Popen(load, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
            recorder, _ = start_recording(server.pid)
            print_probe(recorder.pid)
            stop(recorder)
    finally:
        stop(server)


if __name__ == "__main__":
    main()
