"""Servers with no fault, many of which look as if they had one."""

from dataclasses import replace

from corpus.case import CROWD, PACED, RECONNECTING, SLOW, Case
from corpus.cases_sick import KEY_PATTERN, SICK
from corpus.programs import Program

SICK_BY_NAME = {case.name: case for case in SICK}
SCAN = b"SCAN 0 COUNT 500 MATCH %s\r\n" % KEY_PATTERN
BIG_FILE = b"GET /big HTTP/1.1\r\nHost: test\r\n\r\n"


def healthy(name, program, **options):
    return Case(name, program, **{"seconds": 1.5} | options)


def fix(name, cures, mode, **options):
    """The sick case's server in another mode, under the same load."""
    sick = SICK_BY_NAME[cures]
    same = {"load": sick.load, "also": sick.also, "seconds": sick.seconds, "prepare": sick.prepare}
    return Case(name, replace(sick.program, mode=mode), cures=cures, **same | options)


PLAIN = [
    healthy("c-epoll", Program("c"), load=RECONNECTING),
    healthy("c-poll", Program("c", "poll", family="unix")),
    healthy("c-select", Program("c", "select", family="ipv6")),
    healthy("io_uring", Program("io_uring"), open_first=False),
    healthy("uvloop", Program("uvloop")),
    healthy("node-http", Program("node", "http")),
    healthy("node-current", Program("node-current"), load=RECONNECTING),
    healthy("java", Program("java")),
    healthy("java-pool", Program("java", "pool,healthy"), open_first=False),
    healthy("nginx-workers", Program("nginx", "workers"), load=RECONNECTING),
    healthy("nginx-tls", Program("nginx", "tls"), open_first=False),
    healthy("redis", Program("redis")),
]

LOOKALIKES = [
    healthy("redis-idle", Program("redis"), load={"connections": 0}),
    healthy("nginx-idle-keepalive", Program("nginx"), also=({"connections": 500, "requests": 0},)),
    healthy("asyncio-parked-pool", Program("asyncio", "pool")),
    healthy("asyncio-helpers", Program("asyncio", "helpers")),
    healthy("c-drains-to-eagain", Program("c", "edge")),
    healthy("tokio-hands-poller-around", Program("tokio", ms=0.1), load=PACED | CROWD),
    healthy("go-hands-poller-around", Program("go", ms=0.1), load=PACED | CROWD),
    healthy("go-goroutine-sleeps", Program("go", "sleep", 300), also=(SLOW,)),
    healthy(
        "asyncio-long-polling",
        Program("asyncio", "long-poll", 1200),
        also=({"connections": 20, "request": b"slow\n", "requests": 1},),
    ),
    healthy(
        "uvloop-event-stream",
        Program("uvloop", "events"),
        also=({"connections": 20, "protocol": "stream", "request": b"events\n"},),
    ),
    healthy(
        "nginx-slow-download",
        Program("nginx", "download"),
        also=({"connections": 2, "request": BIG_FILE, "read_bytes_per_s": 1 << 20},),
    ),
    healthy("asyncio-speaks-first", Program("asyncio", "greets"), load=RECONNECTING),
    healthy(
        "asyncio-einprogress",
        Program("asyncio", "connects", upstream=Program("nginx")),
        also=(SLOW | {"requests": 10, "think_s": 0.1},),
    ),
    healthy("asyncio-main-joins", Program("asyncio", "main-joins"), cue=True),
    healthy("asyncio-main-sleeps", Program("asyncio", "main-sleeps"), cue=True),
    healthy(
        "c-main-accepts",
        Program("c", "main-accepts"),
        also=({"connections": 1, "reconnect": True, "think_s": 0.4},),
        open_first=False,
        cue=True,
    ),
    healthy("c-selects-one-socket", Program("c", "main-selects")),
    healthy(
        "io_uring-registered",
        Program("io_uring", "registered"),
        load=PACED | CROWD,
        serving_rings=2,
    ),
    healthy(
        "c-busy-polls-by-design",
        Program("c", "busy-poll", 0.1),
        load={"connections": 8},
        may=("loop-saturated",),
    ),
    # The newcomer makes libuv submit its epoll_ctl through io_uring, between waits of no timeout.
    healthy(
        "node-current-busy",
        Program("node-current", ms=1),
        backdrop=CROWD,
        also=({"connections": 1, "reconnect": True, "requests": 1, "start_s": 0.5},),
        seconds=2,
        may=("loop-saturated",),
    ),
]

FIXES = [
    fix("node-worker-thread", "node-compute", "worker"),
    fix("node-exec", "node-exec-sync", "exec"),
    fix("node-hash-in-pool", "node-hash-sync", "hash"),
    fix("asyncio-sqlite-in-thread", "asyncio-sqlite-lock", "in-thread,locked-database"),
    fix("asyncio-gc-frozen", "asyncio-gc-pause", "big-heap,frozen"),
    fix("asyncio-awaits", "asyncio-short-sleeps", "awaits"),
    fix("asyncio-nodelay", "asyncio-nagle", "two-sends"),
    fix("tokio-spawn-blocking", "tokio-all-workers-block", "spawn-blocking"),
    fix("java-pool-offloads", "java-pool-lock", "pool,offload"),
    fix("nginx-keepalive", "nginx-no-keepalive", "proxy,keepalive"),
    fix("c-one-write", "c-small-writes", "whole"),
    fix("c-epoll-ignores-idle", "c-poll-scans-idle", "healthy"),
    fix("c-udp-big-buffer", "c-udp-drops", "udp"),
    fix(
        "redis-scan",
        "redis-keys",
        "healthy",
        also=(
            PACED | {"connections": 1, "request": b"SCAN 0 COUNT 500 MATCH %s\r\n" % KEY_PATTERN},
        ),
    ),
]

HEALTHY = [*PLAIN, *LOOKALIKES, *FIXES]
