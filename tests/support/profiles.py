"""Profiles written by hand, so that every figure of a report can be worked out."""

import json

from loopprof.collectors.model.lines import record_of

SECOND_NS = 1_000_000_000
START_NS = 500 * SECOND_NS
ALL_MEASURES = "calls errors errno bytes wall cpu max histogram charge switches threads inside"


def header(**changes):
    return {
        "type": "header",
        "format": 1,
        "tracer": "libbpf",
        "measures": ALL_MEASURES.split(),
        "roles": {"epoll_wait": "wait", "read": "receive", "recvmmsg": "receive"},
        "byte_calls": ["read"],
        "histogram_bits": 4,
        "started_at": "2026-03-01T23:59:58Z",
        "start_ns": START_NS,
        "host": {"name": "web1", "os": "linux", "kernel": "6.1", "arch": "x86_64"},
        "target": {"processes": [{"pid": 7, "name": "server"}]},
    } | changes


def thread(**changes):
    calls = {
        "epoll_wait": [10, 10, 900_000_000, 1_000_000, 100_000_000, 0],
        "read": [20, 20, 3_000_000, 3_000_000, 200_000, 640, {"EAGAIN": 5}],
    }
    return {"pid": 7, "tid": 7, "name": "server", "cpu_ns": 10_000_000, "calls": calls} | changes


def interval(second, *threads, **changes):
    return {
        "type": "interval",
        "start_ns": START_NS + second * SECOND_NS,
        "end_ns": START_NS + (second + 1) * SECOND_NS,
        "covered_ns": SECOND_NS,
        "threads": list(threads or [thread()]),
    } | changes


FOOTER = {"type": "footer", "reason": "duration"}


def decoded(records):
    """As a recorder yields them."""
    return [record_of(json.dumps(record)) for record in records]


def write_profile(path, *records):
    """By default, four seconds of one thread."""
    records = records or [header(), *map(interval, range(4)), FOOTER]
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path
