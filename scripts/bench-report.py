#!/usr/bin/env python3
"""The time and memory that `loopprof report` takes for long recordings, and for many.

Run as root, after `scripts/setup --test`. It records a saturated nginx for a few seconds, and
repeats those intervals. Arguments go to `report`. It needs about 1 GB in $TMPDIR.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from bench.servers import PROGRAMS, running_nginx

RECORDED_S = 6
HOUR_S = 3600
SITE = "access_log access.log; sendfile on; keepalive_requests 10;"


def record_nginx(folder: Path, workers: int) -> Path:
    (folder / "index.html").write_text("x")
    profile = folder / "real.loopprof"
    with running_nginx(folder, workers=workers, listen="reuseport", site=SITE) as nginx:
        load = ["wrk", "-t1", "-c64", f"-d{RECORDED_S + 1}", f"http://127.0.0.1:{nginx.port}/"]
        record = [f"{PROGRAMS}/loopprof", "record", f"-p{nginx.pid}", f"-d{RECORDED_S}"]
        with subprocess.Popen(load, stdout=subprocess.DEVNULL):
            subprocess.run([*record, f"-o{profile}"], stdout=subprocess.DEVNULL, check=True)
    return profile


def stretch(real: Path, path: Path, seconds: int, host: str = "web") -> Path:
    records = [json.loads(line) for line in real.read_text().splitlines()]
    header, footer = records[0], records[-1]
    header["host"]["name"] = host
    # All of an interval but its times, so that each is encoded only once.
    bodies = [
        json.dumps(
            {key: value for key, value in record.items() if not key.endswith("_ns")},
            separators=(",", ":"),
        )
        for record in records
        if record["type"] == "interval"
    ]
    with path.open("w") as file:
        print(json.dumps(header), file=file)
        for second, body in enumerate(islice(cycle(bodies), seconds)):
            start_ns = header["start_ns"] + second * 10**9
            times = f'"start_ns":{start_ns},"end_ns":{start_ns + 10**9},"covered_ns":{10**9}'
            print(f"{body[:-1]},{times}}}", file=file)
        print(json.dumps(footer), file=file)
    return path


def run_report(paths: list[Path]) -> tuple[float, float]:
    """Its seconds, and its most memory in MB."""
    command = [f"{PROGRAMS}/loopprof", "report", *sys.argv[1:], *map(str, paths)]
    started_s = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("report failed.")
    return time.monotonic() - started_s, usage.ru_maxrss * 1024 / 1e6


def measure(name: str, paths: list[Path], rounds: int = 1) -> float:
    os.sync()  # or writing the files back competes with reading them
    times_s, memories_mb = zip(*(run_report(paths) for _ in range(rounds)), strict=True)
    median_s: float = statistics.median(times_s)
    file_mb = sum(path.stat().st_size for path in paths) / 1e6
    print(f"{name}: {file_mb:.0f} MB read in {median_s:.2f} s, in {max(memories_mb):.0f} MB")
    return median_s


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for workers in 2, 4, 8:
            real = record_nginx(folder, workers)
            hour = stretch(real, folder / "long", HOUR_S)
            hour_s = measure(f"{workers} workers, 1 hour", [hour], rounds=7)
        ten_hours_s = measure("10 hours", [stretch(real, folder / "long", 10 * HOUR_S)])
        print(f"10 hours take {ten_hours_s / hour_s:.1f} times as long as 1")
        hosts = [stretch(real, folder / f"web{n}", 60, f"web{n}") for n in range(100)]
        measure("100 hosts, a minute each", hosts)


if __name__ == "__main__":
    main()
