"""As gap_timer.c, under 30 frames of Python."""

import sys
from time import monotonic_ns

WINDOW_NS = 50_000_000
SHORTEST_GAP_NS = 2000


def lost_ns_at(depth: int) -> int:
    if depth:
        return lost_ns_at(depth - 1)
    last_ns, lost_ns = monotonic_ns(), 0
    end_ns = last_ns + WINDOW_NS
    while last_ns < end_ns:
        if (at_ns := monotonic_ns()) - last_ns > SHORTEST_GAP_NS:
            lost_ns += at_ns - last_ns
        last_ns = at_ns
    return lost_ns


if __name__ == "__main__":
    while sys.stdin.read(1):
        print(1e6 * lost_ns_at(30) / WINDOW_NS, flush=True)
