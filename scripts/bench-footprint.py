#!/usr/bin/env python3
"""How long `loopprof record` takes to attach, and what its probe holds and uses.

Run as root, after `scripts/setup`. The target is the reference server, under load.
"""

import os
import re
import statistics
import subprocess
import time
from pathlib import Path

LOOPPROF = str(Path(__file__).resolve().parent.parent / ".venv/bin/loopprof")
ATTACHES = 11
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


def sum_of(key: str, text: str) -> int:
    return sum(map(int, re.findall(rf"^{key}:\s+(\d+)", text, re.MULTILINE)))


def print_probe(recorder_pid: int) -> None:
    children = Path(f"/proc/{recorder_pid}/task/{recorder_pid}/children").read_text()
    probe = Path("/proc", children.split()[0])
    before_ns = int((probe / "schedstat").read_text().split()[0])
    time.sleep(WATCH_S)
    cpu_ns = int((probe / "schedstat").read_text().split()[0]) - before_ns
    # A map may be open twice.
    objects = {path.read_text() for path in (probe / "fdinfo").iterdir()}
    kernel_bytes = sum_of("memlock", "\n".join(objects))
    own_bytes = 1024 * sum_of("RssAnon", (probe / "status").read_text())
    own_bytes += (probe / "exe").stat().st_size
    print(f"maps and programs: {kernel_bytes / 1e6:.1f} MB")
    print(f"the probe's own memory, with its whole file: {own_bytes / 1e6:.1f} MB")
    print(f"the probe's CPU: {100 * cpu_ns / 1e9 / WATCH_S:.2f}% of a core")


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

        load = [LOOPPROF, "load", url, "--rate", "2000", "-d", str(WATCH_S + 1)]
        with subprocess.Popen(load, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
            recorder, _ = start_recording(server.pid)
            print_probe(recorder.pid)
            stop(recorder)
    finally:
        stop(server)


if __name__ == "__main__":
    main()
