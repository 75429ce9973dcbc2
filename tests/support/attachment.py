"""What one recording holds in the kernel. Other tracers may be running beside it."""

import ctypes
import errno
import itertools
import os
import re
from contextlib import suppress
from pathlib import Path

import psutil

from support.cli import wait_for


def _descriptions(process):
    for path in Path("/proc").glob(f"{process.pid}/fdinfo/*"):
        with suppress(OSError):
            yield path.read_text()


class Attachment:
    """The BPF programs of a process and its descendants. An attached program stays loaded."""

    def __init__(self, pid):
        root = psutil.Process(pid)
        processes = [root, *root.children(recursive=True)]
        # DTrace closes its programs once they are attached, and they keep its maps alive.
        for kind, process in itertools.product(["prog", "map"], processes):
            text = "".join(_descriptions(process))
            if ids := set(re.findall(rf"^{kind}_id:\s+(\d+)", text, re.MULTILINE)):
                self.tracer, self._kind, self._ids = process, kind, ids
                return
        raise AssertionError("nothing is attached")

    def is_gone(self):
        open_by_id = ctypes.CDLL("libbpf.so.1")[f"bpf_{self._kind}_get_fd_by_id"]
        for each in self._ids:
            if (result := open_by_id(int(each))) >= 0:
                os.close(result)
                return False
            assert result == -errno.ENOENT
        return True

    def kernel_bytes(self):
        text = "".join(_descriptions(self.tracer))
        return sum(map(int, re.findall(r"^memlock:\s+(\d+)", text, re.MULTILINE)))

    def wait_until_gone(self):
        wait_for(self.is_gone, timeout_s=40)
