"""Drives httperf, wrk and ab, and reads what they print."""

import json
import math
import re
import resource
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from loopprof.addresses import format_address
from loopprof.collectors.errors import LoopprofError
from loopprof.lab.experiment.guarded import output_of
from loopprof.lab.load import SATURATED_UTILIZATION
from loopprof.runs.config import Config
from loopprof.runs.results import ClientResult

# server-under-test/load/workload.c asks for the same.
_PATHS = {
    "one-byte": "/bytes/1",
    "one-packet": "/bytes/1388",
    "6kb": "/bytes/6144",
    "echo": "/echo",
}
_ECHO_BODY = json.dumps({"message": "x" * 64})
_WRK_SUMMARY = """
function done(summary, latency)
  local e = summary.errors
  print(string.format("summary: %d %d %d %d %d %f %d %d", summary.duration, summary.requests,
    e.status, e.timeout, e.connect + e.read + e.write,
    latency.mean, latency:percentile(50), latency:percentile(99)))
end
"""
# ab wants a count even when it runs by the clock, and keeps a record for each.
_AB_MOST_PER_S = 500_000
_PATIENCE_S = 60


def _numbers(pattern: str, output: str) -> list[float]:
    """The figures at each # of the pattern."""
    if found := re.search(pattern.replace("#", r"\s*([\d.]+)"), output):
        return [float(group) for group in found.groups()]
    raise LoopprofError(f"the client printed no line like {pattern!r}. It ended: {output[-200:]}")


def _path(config: Config) -> str:
    return config.path or _PATHS[config.workload]


def _url(config: Config, port: int) -> str:
    return f"http://{format_address(config.bind, port)}{_path(config)}"


def _keeps_alive(config: Config) -> bool:
    return config.requests_per_connection != 1 and config.workload != "one-packet"


def _httperf_command(config: Config, port: int, _: str) -> list[str]:
    assert config.rate
    calls = config.requests_per_connection or 1
    connections = math.ceil((config.requests or config.rate * config.duration_s) / calls)
    return [
        *("httperf", f"--server={config.bind}", f"--port={port}", f"--uri={_path(config)}"),
        *(f"--rate={config.rate / calls}", f"--num-conns={connections}", f"--num-calls={calls}"),
        f"--timeout={config.timeout_s}",
    ]


def parse_httperf(output: str) -> ClientResult:
    answered, duration_s = _numbers("replies# test-duration#", output)
    bad = sum(_numbers("4xx=# 5xx=#", output))
    response_ms = sum(_numbers("response# transfer#", output))
    return ClientResult(
        replies=int(answered - bad),
        errors=int(_numbers("Errors: total#", output)[0] + bad),
        reply_rate=(answered - bad) / duration_s if duration_s else 0,
        # It prints tenths of a millisecond, and 0.0 is no measurement.
        latency_mean_ns=response_ms * 1e6 or None,
        was_bottleneck=any(_numbers("fd-unavail# addrunavail# ftab-full#", output)),
    )


def _wrk_script(config: Config) -> str:
    script = _WRK_SUMMARY
    if not _keeps_alive(config):
        script += 'wrk.headers["Connection"] = "close"\n'
    if config.workload == "echo":
        script += f'wrk.method = "POST"\nwrk.body = [[{_ECHO_BODY}]]\n'
        script += 'wrk.headers["Content-Type"] = "application/json"\n'
    return script


def _wrk_command(config: Config, port: int, script: str) -> list[str]:
    return [
        *("wrk", "-t1", f"-c{config.concurrency}", f"-d{math.ceil(config.duration_s)}"),
        *(f"--timeout={math.ceil(config.timeout_s)}", "-s", script, _url(config, port)),
    ]


def parse_wrk(output: str) -> ClientResult:
    figures = _numbers("summary:" + " #" * 8, output)
    duration_us, answered, refused, late, failed, *latencies_us = figures
    # wrk counts a late reply both as a request that completed and as a timeout.
    bad = min(refused + late, answered)
    mean_ns, p50_ns, p99_ns = (us * 1e3 if answered > bad else None for us in latencies_us)
    return ClientResult(
        replies=int(answered - bad),
        errors=int(bad + failed),
        reply_rate=(answered - bad) / duration_us * 1e6,
        latency_mean_ns=mean_ns,
        latency_p50_ns=p50_ns,
        latency_p99_ns=p99_ns,
    )


def _ab_command(config: Config, port: int, body: str) -> list[str]:
    command = ["ab", "-q", "-r", "-l", f"-c{config.concurrency}"]
    command.append(f"-s{math.ceil(config.timeout_s)}")
    if config.requests:
        command.append(f"-n{config.requests}")
    else:
        seconds = math.ceil(config.duration_s)
        command += [f"-t{seconds}", f"-n{min(seconds * _AB_MOST_PER_S, 2**31 - 1)}"]
    if _keeps_alive(config):
        command.append("-k")
    if config.workload == "echo":
        command += ["-p", body, "-T", "application/json"]
    return [*command, _url(config, port)]


def parse_ab(output: str) -> ClientResult:
    (answered,) = _numbers("Complete requests:#", output)
    (errors,) = _numbers("Failed requests:#", output)
    if "Non-2xx responses:" in output:
        errors += _numbers("Non-2xx responses:#", output)[0]
    if errors >= answered:
        return ClientResult(replies=0, errors=int(errors), reply_rate=0)
    # Its percentiles are whole milliseconds: too coarse to keep.
    return ClientResult(
        replies=int(answered - errors),
        errors=int(errors),
        reply_rate=_numbers("Requests per second:#", output)[0] * (1 - errors / answered),
        latency_mean_ns=_numbers("Time per request:#", output)[0] * 1e6,
    )


_TOOLS = {
    "httperf": (_httperf_command, parse_httperf),
    "wrk": (_wrk_command, parse_wrk),
    "ab": (_ab_command, parse_ab),
}


@contextmanager
def _file_at_client(prefix: tuple[str, ...], text: str) -> Iterator[str]:
    """Made through the prefix, since the client may be on another machine."""
    path = output_of([*prefix, "mktemp"], _PATIENCE_S).split()[-1]
    try:
        subprocess.run(
            [*prefix, "tee", path], input=text.encode(), capture_output=True, timeout=_PATIENCE_S
        ).check_returncode()
        yield path
    finally:
        output_of([*prefix, "rm", path], _PATIENCE_S)


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _run_tool(config: Config, port: int, file: str) -> ClientResult:
    command, parse = _TOOLS[config.client]
    counted_s = config.requests and config.requests / (config.rate or 100)
    patience_s = (counted_s or config.duration_s) + config.timeout_s + _PATIENCE_S
    start_s, start_cpu_s = time.monotonic(), _children_cpu_s()
    result = parse(output_of([*config.client_prefix, *command(config, port, file)], patience_s))
    # httperf spins whatever the load, and behind a prefix we would see only ssh.
    if config.client == "httperf" or config.client_prefix:
        return result
    utilization = (_children_cpu_s() - start_cpu_s) / (time.monotonic() - start_s)
    return replace(
        result, cpu_utilization=utilization, was_bottleneck=utilization >= SATURATED_UTILIZATION
    )


@contextmanager
def tool_ready(config: Config, port: int) -> Iterator[Callable[[Config], ClientResult]]:
    """Yields a function that runs the tool once, for as long as its argument says."""
    text = _wrk_script(config) if config.client == "wrk" else _ECHO_BODY
    with _file_at_client(config.client_prefix, text) as file:
        yield lambda each: _run_tool(each, port, file)
