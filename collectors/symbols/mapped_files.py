"""Opens the files that a stack names. Whoever owns the target may have put anything there."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import PurePosixPath
from typing import BinaryIO


def _open_regular_file(start: str, names: tuple[str, ...]) -> BinaryIO | None:
    """The kernel gave us a path with no links in it, so any link was put there afterwards.

    O_PATH lets us see what a file is without opening it, which for a device or a FIFO has effects.
    """
    if sys.platform != "linux":
        return None
    with suppress(OSError, ValueError), ExitStack() as stack:
        fd = os.open(start, os.O_PATH)
        stack.callback(os.close, fd)
        for name in names:
            fd = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=fd)
            stack.callback(os.close, fd)
        status = os.fstat(fd)
        # The files of /proc are regular and empty, and reading one may block.
        if stat.S_ISREG(status.st_mode) and status.st_size:
            return os.fdopen(os.open(f"/proc/self/fd/{fd}", os.O_RDONLY | os.O_NONBLOCK), "rb")
    return None


def files_that_may_be(module: str, pid: int) -> Iterator[BinaryIO]:
    """Each is closed when the next is asked for. Only its build id tells if it is the one."""
    names = PurePosixPath(module).parts[1:]
    places = [
        ("/", names),
        # While the target runs: the file in its container, and its program even if since replaced.
        (f"/proc/{pid}/root", names),
        (f"/proc/{pid}/exe", ()),
    ]
    for start, path in places:
        if stream := _open_regular_file(start, path):
            with stream:
                yield stream
