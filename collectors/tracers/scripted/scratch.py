"""A temporary folder that goes even if we are killed."""

import os
import subprocess
import tempfile
from pathlib import Path

from loopprof.collectors.errors import LoopprofError

_REMOVE_AT_END_OF_INPUT = 'trap "" HUP INT TERM; read -r _; command -p rm -rf -- "$0"'


class ScratchFolder:
    """Its remover starts first. The supervisor would be too late: it may wait for a password."""

    def __init__(self) -> None:
        self._remover: subprocess.Popen[bytes] | None = None
        try:
            self.path = Path(tempfile.gettempdir(), f"loopprof-{os.urandom(8).hex()}")
            self._remover = subprocess.Popen(
                ["/bin/sh", "-c", _REMOVE_AT_END_OF_INPUT, self.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            self.path.mkdir(0o700)
        except OSError as error:
            self.remove()
            raise LoopprofError(
                f"cannot make a temporary folder: {error.strerror}. Set TMPDIR to a folder that "
                "you can write."
            ) from error

    def remove(self) -> None:
        if remover := self._remover:
            self._remover = None
            remover.communicate(b"\n")
