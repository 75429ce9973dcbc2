"""Figures of loops and stalls, from profiles written by hand."""

import pytest

import loopprof
from support.profiles import ALL_MEASURES, FOOTER, START_NS, header, interval, thread, write_profile

pytestmark = pytest.mark.untimed

HEADER = header(measures=[*ALL_MEASURES.split(), "loops"])


def polling(tid, cpu_ns):
    counts = {"iterations": 1, "busy_ns": 900_000_000, "wait_ns": 100_000_000}
    return thread(tid=tid, cpu_ns=cpu_ns, loop={"mechanism": "poll", "counts": counts})


def test_a_pool_thread_asleep_elsewhere_is_not_busy(profile):
    threads = polling(7, 1000), polling(8, 1000), polling(9, 800_000_000)
    loops = loopprof.report(write_profile(profile, HEADER, interval(0, *threads), FOOTER)).loops
    assert {loop.tids[0]: loop.utilization for loop in loops} == {7: 0.9, 8: None, 9: 0.9}
    assert [loop.tids for loop in loops if loop.reason] == [[8]]


@pytest.mark.parametrize(("call_ns", "blamed"), [(1_400_000, None), (400_000_000, "madvise")])
def test_a_stall_is_blamed_only_on_a_call_that_took_most_of_it(profile, call_ns, blamed):
    stall = {"pid": 7, "tid": 7, "start_ns": START_NS, "duration_ns": 500_000_000, "ongoing": False}
    stall |= {"off_cpu_ns": 0, "run_delay_ns": 0, "transfers": 0}
    stall |= {"call": "madvise", "call_ns": call_ns}
    write_profile(profile, HEADER, interval(0, polling(7, 10**8), stalls=[stall]), FOOTER)
    assert loopprof.report(profile).findings[0].evidence["call"] == blamed
