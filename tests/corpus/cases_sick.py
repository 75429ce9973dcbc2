"""Servers with a fault, and the findings that name it."""

from corpus.case import CROWD, PACED, RECONNECTING, SLOW, Case, Harm
from corpus.programs import Program

STALL_MS = 250
SLEEPS = "nanosleep"
POPULATE = b"DEBUG POPULATE 600000\r\n"
# It matches no key, and takes long to find that out.
KEY_PATTERN = b"*[0-9]*[0-9]*[0-9]*x"
LONG_SCRIPT = b'EVAL "for i = 1, 60000000 do end" 0\r\n'
BURSTS = {"protocol": "udp", "connections": 1, "burst": 100, "think_s": 0.05}
FEW = {"connections": 3, "think_s": 0.002}
BRISK = {"connections": 8, "think_s": 0.002}
IDLE_CROWD = {"connections": 2000, "requests": 0}
WAITED = Harm(longest_ms=100)
SPUN = Harm(cpu=0.3)


def stall(name, program, **options):
    """Three slow requests each hold the loop, while other clients wait."""
    usual = {"also": (SLOW,), "must": ("loop-stall",), "stalls": 3, "harm": WAITED}
    return Case(name, program, **usual | {"seconds": 2.2} | options)


def blocked(name, program, **options):
    usual = {"load": FEW, "must": ("loop-blocked",), "harm": Harm(p50_ms=15)}
    return Case(name, program, **usual | options)


def saturated(name, program, **options):
    usual = {"load": CROWD, "must": ("loop-saturated",), "harm": Harm(p50_ms=20, cpu=0.5)}
    return Case(name, program, **usual | options)


def spin(name, program, **options):
    return Case(name, program, **{"must": ("busy-spin",), "harm": SPUN} | options)


STALLS = [
    stall(
        "node-exec-sync",
        Program("node", "exec-sync", STALL_MS),
        mentions=("epoll_p?wait",),
        source="louislam/uptime-kuma#4123",
    ),
    stall("node-current-exec-sync", Program("node-current", "exec-sync", STALL_MS)),
    stall("node-compute", Program("node", "compute", STALL_MS)),
    stall("node-regex", Program("node", "regex", STALL_MS), source="markedjs/marked#1070"),
    stall(
        "node-current-big-json",
        Program("node-current", "json", 350),
        source="n8n-io/n8n#25799",
    ),
    stall("node-hash-sync", Program("node", "hash-sync", STALL_MS), source="NodeBB/NodeBB#1976"),
    stall(
        "uvloop-sync-dns",
        Program("uvloop", "sync-lookup", upstream=Program("asyncio", "resolver", STALL_MS)),
        may=("slow-upstream",),
        mentions=("poll",),
        source="openziti/ziti-tunnel-sdk-c#753",
    ),
    stall(
        "asyncio-sqlite-lock",
        Program("asyncio", "locked-database", 200),
        mentions=(SLEEPS,),
        source="mksglu/context-mode#985",
    ),
    stall(
        "asyncio-gc-pause",
        Program("asyncio", "big-heap", 200),
        source="sgl-project/sglang#9241",
    ),
    stall(
        "asyncio-full-log-pipe",
        Program("asyncio", "full-pipe", 400),
        also=(),
        stalls=None,
        mentions=("write", "pipe"),
        source="clice-io/clice#514",
    ),
    stall(
        "asyncio-among-helpers",
        Program("asyncio", "sleep,helpers", STALL_MS),
        mentions=(SLEEPS,),
    ),
    stall(
        "asyncio-dies-in-stall",
        Program("asyncio", "dies", 700),
        also=(SLOW | {"requests": 1},),
        flags=("-i", "10"),
        seconds=1.5,
        stalls=1,
        harm=Harm(longest_ms=500),
    ),
    stall(
        "redis-keys",
        Program("redis"),
        prepare=POPULATE,
        also=(SLOW | {"request": b"KEYS %s\r\n" % KEY_PATTERN, "requests": 2},),
        stalls=2,
        source="hibiken/asynq#254",
    ),
    stall(
        "redis-lua",
        Program("redis"),
        also=(SLOW | {"request": LONG_SCRIPT, "requests": 2},),
        stalls=2,
        source="rails/rails#32643",
    ),
    stall(
        "redis-debug-sleep",
        Program("redis", family="unix"),
        also=(SLOW | {"request": b"DEBUG SLEEP 0.25\r\n"},),
        mentions=(SLEEPS,),
    ),
    stall("java-sleep", Program("java", "sleep", STALL_MS), source="netty/netty#10167"),
    stall(
        "java-pool-lock",
        Program("java", "pool,lock", STALL_MS),
        mentions=("futex",),
        source="netty/netty#7498",
    ),
    stall(
        "tokio-all-workers-block",
        Program("tokio", "sleep", 400),
        also=(SLOW | {"connections": 4, "requests": 1},),
        stalls=None,
        may=("loop-blocked",),
        mentions=(SLEEPS,),
        source="oxidecomputer/omicron#9619",
    ),
    # The other worker is parked, and nothing wakes it. That needs a server with little to do.
    stall(
        "tokio-poller-blocks",
        Program("tokio", "sleep", STALL_MS),
        load={"connections": 2, "think_s": 0.03},
        stalls=None,
        may=("loop-blocked",),
        mentions=(SLEEPS,),
        source="tokio-rs/tokio#4730",
    ),
    stall(
        "c-epoll-number-reused",
        Program("c", "move,sleep", STALL_MS),
        also=(SLOW | {"requests": 4},),
        mentions=(SLEEPS,),
    ),
    stall("c-poll-sleep", Program("c", "poll,sleep", STALL_MS, "ipv6"), mentions=(SLEEPS,)),
    stall(
        "io_uring-registered-sleep",
        Program("io_uring", "registered,sleep", STALL_MS),
        load=PACED | {"connections": 16},
        serving_rings=2,
        mentions=(SLEEPS,),
    ),
    stall(
        "c-after-10000-children",
        Program("c", "children,sleep", STALL_MS),
        load=RECONNECTING | {"start_s": 12},
        also=(SLOW | {"reconnect": True, "start_s": 12.2},),
        flags=("-i", "0.5"),
        cue=True,
        seconds=14,
        script_only=True,
    ),
    stall(
        "redis-stopped-before-attach",
        Program("redis"),
        also=(),
        stopped=True,
        head_start_s=0.1,
        seconds=1.5,
        stalls=None,
        harm=Harm(longest_ms=1500),
    ),
    stall(
        "c-hung-before-attach",
        Program("c", "sleep", 60_000),
        load=RECONNECTING,
        also=(SLOW | {"start_s": 0.05},),
        head_start_s=0.2,
        seconds=1.5,
        stalls=None,
        harm=Harm(longest_ms=1500),
    ),
]

FULL_LOOPS = [
    blocked("asyncio-short-sleeps", Program("asyncio", "short-sleeps", 25), mentions=(SLEEPS,)),
    blocked(
        "uvloop-sync-client",
        Program("uvloop", "sync-client", upstream=Program("asyncio", "backend", 15)),
        may=("slow-upstream",),
        mentions=("recvfrom",),
        source="internetarchive/openlibrary#7895",
    ),
    blocked(
        "tokio-short-sleeps",
        Program("tokio", "short-sleeps", 10),
        load=FEW | {"connections": 6},
        mentions=(SLEEPS,),
    ),
    blocked(
        "java-pool-short-sleeps",
        Program("java", "pool,short-sleeps", 10),
        load=FEW | {"connections": 6},
        mentions=("futex",),
        source="Nordstrom/xrpc#147",
    ),
    saturated("asyncio-saturated", Program("asyncio", ms=3)),
    saturated("node-http-saturated", Program("node", "http", 3)),
    saturated("go-saturated", Program("go", "one-proc", 3), load=CROWD | {"think_s": 0.002}),
    saturated("nginx-saturated", Program("nginx", ms=3), harm=Harm(p50_ms=10, cpu=0.5)),
    # An iteration takes over 100 ms, but only because so many are served in it.
    saturated(
        "c-saturated-by-a-thousand",
        Program("c", ms=0.12),
        load={"connections": 1000},
        harm=Harm(p50_ms=100, cpu=0.5),
    ),
    Case(
        "c-short-of-cpu",
        Program("c", ms=2),
        load={"connections": 4},
        rivals=3,
        must=("cpu-starved",),
        may=("loop-saturated",),
        harm=Harm(p50_ms=12),
    ),
    Case(
        "nginx-one-worker-takes-all",
        Program("nginx", "accept-mutex", 2),
        load={"connections": 24, "start_s": 0.1},
        open_first=False,
        must=("worker-imbalance",),
        may=("loop-saturated",),
        ordered=False,
        harm=Harm(p50_ms=10),
    ),
]

WASTE = [
    spin("c-epollout-spin", Program("c", "epollout"), source="OpenAtomFoundation/pikiwidb#251"),
    spin(
        "c-eof-spin",
        Program("c", "ignore-eof"),
        also=(RECONNECTING | {"connections": 1, "requests": 1},),
        may=("close-wait-leak",),
        source="swhitty/FlyingFox#224",
    ),
    spin("c-wakes-itself", Program("c", "self-wake"), load={"requests": 0}),
    spin(
        "c-spins-2s-of-40",
        Program("c", "spin-spell", 2000),
        also=(SLOW | {"requests": 1, "start_s": 20},),
        seconds=40,
        episode_s=(20, 22),
        harm=Harm(cpu=0.02),
        script_only=True,
    ),
    Case(
        "c-small-writes",
        Program("c", "pieces"),
        must=("small-writes",),
        harm=Harm(cpu=0.1),
    ),
    Case(
        "go-unbuffered-writes",
        Program("go", "unbuffered"),
        must=("small-writes",),
        harm=Harm(cpu=0.03),
    ),
    Case(
        "c-ctl-churn",
        Program("c", "ctl-churn"),
        load=BRISK,
        must=("ctl-churn",),
        harm=Harm(),
        source="lpereira/lwan#125",
    ),
    Case(
        "c-poll-scans-idle",
        Program("c", "poll"),
        also=(IDLE_CROWD,),
        must=("idle-scan",),
        harm=Harm(cpu=0.03),
    ),
    Case(
        "c-thundering-herd",
        Program("c", "herd"),
        load=RECONNECTING | {"connections": 1},
        must=("thundering-herd",),
        harm=Harm(),
    ),
]

CONNECTIONS = [
    Case(
        "asyncio-nagle",
        Program("asyncio", "nagle"),
        must=("nagle-delay",),
        harm=Harm(p50_ms=35),
        source="http-rs/async-h1#199",
    ),
    Case(
        "asyncio-close-wait",
        Program("asyncio", "never-closes"),
        load=RECONNECTING,
        seconds=3,
        must=("close-wait-leak",),
        harm=Harm(close_waits=200),
        source="jetty/jetty.project#634",
    ),
    Case(
        "go-close-wait",
        Program("go", "never-closes"),
        load=RECONNECTING,
        seconds=3,
        must=("close-wait-leak",),
        harm=Harm(close_waits=200),
    ),
    Case(
        "asyncio-no-port-to-connect",
        Program("asyncio", "few-ports", upstream=Program("c")),
        kernel=(6, 3),
        must=("ports-exhausted",),
        may=("connection-churn",),
        mentions=("UPSTREAM",),
        harm=Harm(failures=100),
        source="haproxy/haproxy#579",
    ),
    Case(
        "asyncio-no-port-to-bind",
        Program("asyncio", "few-ports-to-bind", upstream=Program("c")),
        kernel=(6, 3),
        must=("ports-exhausted",),
        harm=Harm(failures=100),
        source="envoyproxy/envoy#44747",
    ),
    Case(
        "nginx-slow-upstream",
        Program("nginx", "proxy,keepalive", upstream=Program("asyncio", "backend", 200)),
        must=("slow-upstream",),
        mentions=("UPSTREAM",),
        harm=Harm(p50_ms=190),
    ),
    Case(
        "nginx-no-keepalive",
        Program("nginx", "proxy", upstream=Program("nginx")),
        load=BRISK,
        must=("connection-churn",),
        mentions=("UPSTREAM",),
        harm=Harm(cpu=0.05),
    ),
    Case(
        "c-udp-drops",
        Program("c", "udp,small-buffer", 0.1),
        load=BURSTS,
        must=("datagram-drops",),
        harm=Harm(failures=1000),
    ),
    Case(
        "c-unix-refusals",
        Program("c", "slow-accept", family="unix"),
        load=RECONNECTING | {"connections": 16},
        must=("listen-overflow",),
        harm=Harm(failures=200),
    ),
    Case(
        "c-tcp-backlog-full",
        Program("c", "slow-accept"),
        load=RECONNECTING | {"connections": 16},
        must=("listen-overflow",),
        harm=Harm(longest_ms=900),
    ),
    Case(
        "c-emfile-spin",
        Program("c", "few-fds"),
        load=PACED | {"connections": 20},
        open_first=False,
        must=("fd-limit",),
        mentions=("EMFILE",),
        harm=Harm(longest_ms=1500),
        source="nanomsg/nanomsg#152",
    ),
]

TWO_FAULTS = [
    stall(
        "asyncio-nagle-and-stall",
        Program("asyncio", "nagle,sleep", STALL_MS),
        must=("loop-stall", "nagle-delay"),
        ordered=False,
        seconds=2.5,
        harm=Harm(p50_ms=35, longest_ms=150),
    ),
    blocked(
        "uvloop-short-sleeps-and-close-wait",
        Program("uvloop", "short-sleeps,never-closes", 25),
        load=FEW | {"reconnect": True},
        seconds=3,
        must=("loop-blocked", "close-wait-leak"),
        ordered=False,
        harm=Harm(p50_ms=15, close_waits=100),
    ),
    stall(
        "c-stall-and-spin",
        Program("c", "sleep,epollout", STALL_MS),
        must=("loop-stall", "busy-spin"),
        harm=Harm(longest_ms=100, cpu=0.2),
    ),
]

SICK = [*STALLS, *FULL_LOOPS, *WASTE, *CONNECTIONS, *TWO_FAULTS]
