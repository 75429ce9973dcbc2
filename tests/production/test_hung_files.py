"""A target's files may be on a file system that never answers."""

import ctypes
import os
import select
import shutil
from contextlib import contextmanager

import pytest

from support.cli import report_of, unavailable
from support.servers import RealServer

pytestmark = pytest.mark.untimed
FAN_CLOEXEC, FAN_CLASS_CONTENT, FAN_MARK_ADD, FAN_OPEN_PERM, AT_FDCWD = 1, 4, 1, 0x10000, -100


@contextmanager
def hanging(path):
    """Whoever opens the file waits until the block ends. The descriptor is readable if one does."""
    libc = ctypes.CDLL(None)
    fd = libc.fanotify_init(FAN_CLOEXEC | FAN_CLASS_CONTENT, os.O_RDONLY)
    if fd < 0:
        unavailable("the kernel has no fanotify permission events")
    try:
        mask = ctypes.c_uint64(FAN_OPEN_PERM)
        assert libc.fanotify_mark(fd, FAN_MARK_ADD, mask, AT_FDCWD, bytes(path)) == 0
        yield fd
    finally:
        os.close(fd)


@pytest.mark.parametrize("ending", ["duration", "signal"])
def test_the_probe_detaches_and_keeps_the_stall(
    ending, attach, compiled, start_command, tmp_path, profile
):
    program = tmp_path / "server"
    shutil.copy(compiled("ill"), program)
    target = start_command(program, "sleep")
    server = RealServer("ill", target.pid, int(target.process.stdout.readline()))
    limit = ["-d", 3] if ending == "duration" else []
    with hanging(program) as opens, profile.open("w") as output:
        probe, attachment = attach("probe", "-p", target.pid, *limit, stdout=output)
        server.ask()
        assert select.select([opens], [], [], 20)[0]
        if ending == "signal":
            probe.terminate()
        assert probe.wait(20) == 0
        attachment.wait_until_gone()
    report = report_of(profile)
    assert report["complete"]
    assert "file system may be slow" in report["stacks"]["notes"][0]
    assert report["stalls"][0]["call"] == "clock_nanosleep"
