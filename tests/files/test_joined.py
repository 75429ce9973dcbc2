"""Files as terminals, `cat` and gzip leave them."""

import bz2
import gzip
import io
import itertools
import json
import lzma
import subprocess
import tracemalloc
import zipfile
import zlib

import pytest

import loopprof
from loopprof.collectors.errors import LoopprofError
from support.cli import LOOPPROF, REPOSITORY
from support.profiles import FOOTER, header, interval

pytestmark = pytest.mark.untimed

SAMPLES = REPOSITORY / "tests/formats/v1"
KINDS = ["stalls.loopprof", "bpftrace.txt", "dtrace.txt", "per-call.csv"]
BOM = "\ufeff".encode()
BANNER = b'{ Welcome }\n{"motd": "Be kind, rewind, always"}\n\n[sudo] password for ann: '
CLOSED = b"Connection to web1 closed.\n"


def sample(name):
    return (SAMPLES / name).read_bytes()


def lines_of(host):
    start = header(host=header()["host"] | {"name": host})
    return [json.dumps(each).encode() + b"\n" for each in (start, *map(interval, range(3)), FOOTER)]


@pytest.fixture
def report_of(profile):
    def report(*parts):
        profile.write_bytes(b"".join(parts))
        return loopprof.report(profile)

    return report


def sources_of(report):
    return [(source.host, source.calls, source.complete) for source in report.sources]


@pytest.mark.parametrize("name", KINDS)
def test_a_terminals_text_around_a_recording_changes_nothing(report_of, name):
    banner = BANNER + b"\n" * (name == "per-call.csv")
    content = b"attached to 3 threads\n" + banner + sample(name) + b"logout\n" + CLOSED
    assert report_of(content.replace(b"\n", b"\r\n")) == report_of(sample(name))


def test_the_probes_messages_and_ctrl_c_between_records_are_no_loss(report_of):
    first, second, third, *rest = lines = lines_of("a")
    said = b"attached to 3 threads\r\n", b"loopprof-probe: warning: without CAP_SYS_PTRACE\r\n"
    assert report_of(first, said[0], second, said[1], third, b"^C", *rest) == report_of(*lines)


@pytest.mark.parametrize("index", [1, 2, 3])
@pytest.mark.parametrize("damage", [b"rubbish\n", b"\0\0\0\n", b'0,"calls":{}}\n', b"1,read,2\n"])
def test_damage_is_still_counted_at_its_own_line(report_of, index, damage):
    lines = lines_of("a")
    lines[index] = damage
    report = report_of(b"banner\n", *lines, CLOSED)
    assert (sources_of(report), report.lost) == ([("a", 60, True)], {"damaged_lines": 1})
    assert f"line {index + 2}." in report.warnings[0]


@pytest.mark.parametrize("between", [b"", BOM, CLOSED, CLOSED + b"Welcome\n[sudo] password: "])
def test_a_profile_cut_anywhere_and_then_a_whole_one(report_of, between):
    start, first, second, *_ = lines_of("a")
    for length in range(0, len(second) - 1, 13):
        report = report_of(start, first, second[:length], between, *lines_of("b"))
        assert (sources_of(report), report.lost) == ([("a", 30, False), ("b", 90, True)], {})


def test_a_cut_header_is_told_and_a_damaged_one_gives_nothing_to_another_host(report_of):
    cut = lines_of("a")[0][:50]
    report = report_of(cut, *lines_of("b"))
    assert sources_of(report) == [("b", 90, True)]
    assert "line 1" in report.warnings[0]
    with pytest.raises(LoopprofError, match="damaged header"):
        report_of(*lines_of("b")[:2], cut, b"\n", *lines_of("a")[1:])


@pytest.mark.parametrize("mark", [b"", BOM])
@pytest.mark.parametrize("names", list(itertools.permutations(KINDS, 2)), ids="+".join)
def test_any_two_kinds_joined_are_both_read(report_of, names, mark):
    joined = report_of(*(mark + sample(name) for name in names))
    apart = loopprof.report(*(SAMPLES / name for name in names))
    assert (sources_of(joined), joined.syscalls) == (sources_of(apart), apart.syscalls)
    assert joined.lost == apart.lost


@pytest.mark.parametrize("second", KINDS[::3])
@pytest.mark.parametrize("first", ["nginx.loopprof", "bcc.txt"])
def test_another_kind_after_a_recording_with_no_end(report_of, first, second):
    cut = b"".join(sample(first).splitlines(keepends=True)[:-1])
    expected = sources_of(report_of(cut)) + sources_of(report_of(sample(second)))
    assert sources_of(report_of(cut, sample(second))) == expected


def test_two_profiles_with_byte_order_marks(report_of):
    for first in b"".join(lines_of("a")), b"".join(lines_of("a")).rstrip():
        report = report_of(BOM, first, BOM, *lines_of("b"))
        assert (sources_of(report), report.warnings) == ([("a", 90, True), ("b", 90, True)], [])


def test_a_joined_file_that_cannot_be_read_is_named(report_of):
    second = b"".join(lines_of("b"))
    for packed in gzip.compress(second, mtime=0), second.decode().encode("utf-16"):
        assert "compressed, UTF-16" in report_of(*lines_of("a"), packed).warnings[0]


@pytest.mark.parametrize("name", KINDS)
def test_gzip_opens_whatever_its_name_and_members(report_of, name):
    content = sample(name)
    members = gzip.compress(content[:999]), gzip.compress(content[999:])
    assert report_of(*members) == report_of(content)


def test_gzip_on_standard_input():
    command = [LOOPPROF, "report", "-", "--format", "json"]
    output = subprocess.check_output(command, input=gzip.compress(b"".join(lines_of("a"))))
    assert json.loads(output)["duration_ns"] == 3e9


@pytest.mark.parametrize("name", KINDS)
def test_truncated_gzip_is_cut_short_with_all_its_whole_lines(report_of, name):
    packed = gzip.compress(sample(name))
    packed = packed[: len(packed) * 9 // 10]
    whole_lines = zlib.decompressobj(31).decompress(packed).rpartition(b"\n")[0] + b"\n"
    report = report_of(packed)
    assert not report.complete
    assert "end early" in report.warnings[0]
    assert report.syscalls == report_of(whole_lines).syscalls


def test_gzip_is_streamed(report_of):
    first, *rest = lines_of("a")
    packed = gzip.compress(first + (b" " * 100_000 + b"\n") * 500 + b"".join(rest), 1)
    report_of(first, *rest)
    tracemalloc.start()
    report = report_of(packed)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sources_of(report) == [("a", 90, True)]
    assert peak_bytes < 5_000_000


def test_damaged_gzip_and_other_compressions_are_named(report_of):
    content = b"".join(lines_of("a"))
    packed, archive = gzip.compress(content), io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("a", content)
    for bad, cause in [
        (packed[:-8] + bytes(8), "damaged gzip"),
        (packed[:10] + b"\xff" * 50, "damaged gzip"),
        (gzip.compress(b""), "it is empty"),
        (packed[:12], "gzip data end early"),
        (bz2.compress(content), "with bzip2"),
        (lzma.compress(content), "with xz"),
        (b"\x28\xb5\x2f\xfd" + content, "with zstd"),
        (archive.getvalue(), "with zip"),
    ]:
        with pytest.raises(LoopprofError, match=cause):
            report_of(bad)
