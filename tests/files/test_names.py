"""What a real target calls its threads and functions, as it comes out in each format."""

import csv
import io
import json
import os
import re
import shutil

import pytest

import loopprof
from support.cli import finish, recording
from support.exports import folded_stacks, pprof
from support.servers import RealServer

pytestmark = [pytest.mark.untimed, pytest.mark.timeout(400)]

ESCAPE, INVALID = "\x1b]0;x\x07\x1b[2J", os.fsdecode(b"caf\xe9\xff")
NAMES = [ESCAPE, "<script>", "=1+1", "$x$", INVALID, "a;b 1\n|c"]
SPELLED = [r"\x1b]0;x\x07\x1b[2J", "<script>", "=1+1", "$x$", r"caf\xe9\xff", r"a;b 1\n|c"]


def test_thread_names_stay_text_in_every_format(root, start_target, profile, tmp_path):
    start_target("names", *NAMES).record_to_exit(profile)

    def exported(format):
        text = loopprof.export(profile, format=format, by="thread").decode()
        assert text.replace("\n", "").isprintable()
        return text

    report = json.loads(exported("json"))
    for key in "groups", "loops", "stalls":
        assert {item["name"] for item in report[key]} == {*NAMES, SPELLED[4]} - {INVALID}

    text = exported("text")
    assert all(f"\n{name} (pid " in text for name in SPELLED)

    markdown = exported("markdown")
    assert all(f"## {name} (pid " in re.sub(r"\\(.)", r"\1", markdown) for name in SPELLED)
    assert not re.search(r"[<>$\[]|1\\n\|", re.sub(r"\\[^n]", "", markdown))

    rows = list(csv.DictReader(io.StringIO(exported("csv"))))
    assert {row["group"] for row in rows} == {*SPELLED, "'=1+1"} - {"=1+1"}

    stacks = folded_stacks(exported("folded").encode())
    assert {len(frames) for frames in stacks} == {4}
    folded = {name.replace(";", r"\x3b").replace(" ", "_") for name in SPELLED}
    assert {frames[2].rpartition("-")[0] for frames in stacks} == folded

    (out := tmp_path / "out.pb.gz").write_bytes(loopprof.export(profile, format="pprof"))
    traces = pprof(out, "-traces")
    assert traces.replace("\n", "").isprintable()
    assert all(f" {name}-" in traces for name in SPELLED)


def test_a_profile_keeps_its_function_names_without_the_program(
    root, compiled, start_command, profile, tmp_path
):
    program = shutil.copy(compiled("ill"), tmp_path / "server")
    target = start_command(program, "compute")
    server = RealServer("ill", target.pid, int(target.process.stdout.readline()))
    with recording(profile, "-p", target.pid) as recorder:
        server.ask(times=2)
        finish(recorder, stop=True)
    target.process.kill()
    target.process.wait()
    program.unlink()
    stalls = loopprof.report(profile).stalls
    assert "main" in [frame.function for stall in stalls for frame in stall.stack]
