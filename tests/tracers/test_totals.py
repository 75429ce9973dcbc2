"""Running totals become intervals. The totals here are made up, to stage what is rare in a run."""

import pytest

import loopprof
from loopprof.collectors.errors import LoopprofError

pytestmark = pytest.mark.untimed

SECOND = 10**9


def output(*printings, system="linux", arch="x86_64", final=True):
    lines = [f"loopprof start format=1 tracer=dtrace os={system} arch={arch} pid=7 ns=0 time=9.0"]
    for number, printing in enumerate(printings, 1):
        marker = "final" if final and number == len(printings) else "totals"
        lines += [f"loopprof {marker} {number * SECOND}", "@pid[7]: 7", *printing]
        lines.append("@written_totals: 1")
    return "\n".join(lines) + "\n"


def returned(call, count, wall_ns):
    return [
        f"@calls[7, {call}]: {count}",
        f"@timed[7, {call}]: {count}",
        f"@wall_ns[7, {call}]: {wall_ns}",
        f"@histogram[{call}, {wall_ns // count}]: {count}",
    ]


@pytest.fixture
def report_of(tmp_path):
    def report(text, **options):
        path = tmp_path / "totals.txt"
        path.write_text(text)
        return loopprof.report(path, **options)

    return report


def test_a_long_call_is_spread_over_its_intervals_once(report_of):
    waiting = ["@calls[7, 232]: 1", f"@entered_ns[7, 232]: {SECOND // 2}"]
    # The third printing has read the call's duration, but not yet that it returned.
    torn = [*returned(232, 1, 2 * SECOND), waiting[1]]
    text = output(waiting, waiting, torn, [*torn, f"@returned_ns[7]: {5 * SECOND // 2}"])
    walls = [report_of(text, start=n, end=n + 1.0).syscalls[0].wall_ns for n in (0.0, 1.0, 2.0)]
    assert walls == [SECOND // 2, SECOND, SECOND // 2]
    assert report_of(text).syscalls[0].wall_ns == 2 * SECOND


def test_an_old_maximum_stays_out_of_later_intervals(report_of):
    first = [*returned(0, 1, 9000), "@max_ns[7, 0]: 9000"]
    second = [*first, "@timed[7, 0]: 2", "@wall_ns[7, 0]: 9100", "@histogram[0, 100]: 1"]
    assert report_of(output(first, second), start=1.0).syscalls[0].wall_max_ns == 100


def test_a_negative_total_printed_as_unsigned_is_not_a_huge_time(report_of):
    report = report_of(output([*returned(0, 1, 50), f"@cpu_ns[7, 0]: {2**64 - 5}"]))
    assert (report.syscalls[0].cpu_ns, report.syscalls[0].wall_ns) == (0, 50)


@pytest.mark.parametrize(
    ("system", "arch", "call", "code", "expected"),
    [
        ("linux", "x86_64", 232, 11, ("epoll_wait", "wait", "EAGAIN")),
        ("linux", "x86_64", 100_003, 512, ("read", "receive", "ERESTARTSYS")),
        ("linux", "x86_64", 9999, 3000, ("syscall_9999", "other", "errno_3000")),
        ("linux", "aarch64", 22, 4, ("epoll_pwait", "wait", "EINTR")),
        ("bsd", "unknown", "compat11.kevent", 35, ("kevent", "wait", "EAGAIN")),
        ("bsd", "unknown", "read_nocancel", 89, ("read", "receive", "errno_89")),
        (
            "macos",
            "unknown",
            "kevent64:register",
            89,
            ("kevent64:register", "control", "ECANCELED"),
        ),
    ],
)
def test_names_are_those_of_the_traced_system(report_of, system, arch, call, code, expected):
    printing = [*returned(call, 1, 50), f"@errors[7, {call}, {code}]: 1"]
    (row,) = report_of(output(printing, system=system, arch=arch)).syscalls
    assert (row.name, row.role, *row.errors) == expected


def test_drops_and_full_maps_are_lost(report_of):
    printing = [
        *returned(0, 2, 100),
        "@histogram[1, 64]: 3",
        "dtrace: 12 aggregation drops on CPU 0",
        "dtrace: 1 dynamic variable drop with non-empty dirty list",
        "Lost 4 events",
        "something else",
    ]
    assert report_of(output(printing)).lost == {
        "calls_without_room": 3,
        "aggregation_drops": 12,
        "dynamic_variable_drops": 1,
        "output_drops": 4,
        "unexpected_lines": 1,
    }


def test_a_thread_name_cannot_forge_a_figure(report_of):
    printing = [*returned(0, 1, 50), "@thread_name[7]: a\n@pid[7]: 666"]
    (group,) = report_of(output(printing), by="thread").groups
    assert (group.pid, group.name) == (7, "a\n@pid[7]: 666")


def test_bpftrace_may_break_off_a_printing_to_print_its_last(report_of):
    text = output(returned(0, 3, 90), final=False) + "loopprof totals 2000000000\n@calls[7, 0]: 4\n"
    last = [*returned(0, 5, 150), "@end_ns: 2500000000", "@written_totals: 3"]
    report = report_of(text + "\n".join(last))
    assert (report.complete, report.duration_ns) == (True, 2_500_000_000)
    assert report.syscalls[0].calls == 5


def test_output_cut_short_keeps_its_whole_printings(report_of):
    text = output(returned(0, 3, 90), returned(0, 500, 5000))
    report = report_of(text[: text.rindex("00\n@timed")])
    assert (report.complete, report.syscalls[0].calls) == (False, 3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (output(["@calls[7, 0]: many"]), "@calls[7, 0]: many"),
        (output(), "ends before the script's first totals"),
        (output([]).replace("format=1", "format=2"), "Upgrade loopprof"),
    ],
)
def test_output_that_is_not_understood_is_refused(report_of, text, cause):
    with pytest.raises(LoopprofError) as raised:
        report_of(text)
    assert cause in str(raised.value)


def test_a_thread_whose_pid_is_read_late_keeps_its_calls(report_of):
    report = report_of(output(["@calls[8, 0]: 1"], ["@calls[8, 0]: 5", "@pid[8]: 7"]), by="thread")
    assert [(group.tid, group.syscalls[0].calls) for group in report.groups] == [(8, 5)]


def test_what_a_later_script_adds_is_skipped(report_of):
    text = output([*returned(0, 3, 90), "@new_figure[7, x]: 1"]).replace("=9.0", "=9.0 new=1")
    report = report_of(text)
    assert (report.syscalls[0].calls, report.lost) == (3, {})
