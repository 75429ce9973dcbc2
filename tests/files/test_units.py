"""A per-call trace whose heading states its units."""

import pytest

import loopprof
from loopprof.collectors.errors import LoopprofError

pytestmark = pytest.mark.untimed

IN_US = "1000000,read,2000\n2999000,read,1500\n"


@pytest.mark.parametrize(
    "text",
    [
        "timestamp_us,name,duration_us\n" + IN_US,
        "Time (\u00b5s),Call,Latency [usec]\n" + IN_US,
        "timeus,name,durationus\n" + IN_US,
        "Time (us since 1970 UTC),name,duration_micro_seconds\n" + IN_US,
        "startMicros,name,durationMicros\n" + IN_US,
        "# timestamp_us name duration_us\n" + IN_US,
        "Ann's run, nginx, 10 s\ntime,name,duration\nus,,us\n" + IN_US,
        "timestamp_ns,name,duration_ns\n1000000000,read,2000000\n2999000000,read,1500000\n",
        "timestamp_ms,name,duration_ms\n1000,read,2\n2999.125,read,1.500\n",
        "timestamp_s,name,duration_s\n1,read,0.002\n2.999,read,1.5e-03\n",
        "ts_s,name,dur_ms\n1,read,2\n\ufeffts_ms,name,dur_us\n2999,read,1500\n",
        "ts_s,name,dur_ms\n1,read,2\ntime,name,duration\n2999,read,1500000\n",
    ],
)
def test_the_stated_units_are_used(profile, text):
    profile.write_text(text)
    report = loopprof.report(profile)
    (row,) = report.syscalls
    assert (row.calls, row.wall_ns, row.wall_max_ns) == (2, 3_500_000, 2_000_000)
    assert (report.duration_ns, report.lost) == (2e9, {})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("timestamp_us,name,duration\n" + IN_US, "line 1: the column 'duration' has no unit"),
        ("timestamp_ms,name,duration_100ns\n" + IN_US, "'100ns' is not one of"),
        ("timestamp_ms,name,cycles\n" + IN_US, "'cycles' is not in one of"),
        ("duration_us,name,timestamp_us\n" + IN_US, "another order"),
        ("start_us,name,end_us\n" + IN_US, "another order"),
        ("ts_us;name;dur_us\n1;read;1.500\n", "line 2: '1.500'"),
        ("ts_s,name,dur_s\n1,read,1\n1772409598000,read,1\n", "line 3: a number is too large"),
    ],
)
def test_a_doubtful_unit_is_refused(profile, text, cause):
    profile.write_text(text)
    with pytest.raises(LoopprofError, match=cause):
        loopprof.report(profile)
