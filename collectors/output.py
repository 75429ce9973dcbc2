"""Writes a result to the path that the user gave, without losing what was there."""

import itertools
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path
from types import TracebackType
from typing import Self

from loopprof.collectors.errors import LoopprofError


class OutputFile:
    """Checks the path at once, and touches it only at the first write. `-` is standard output.

    A file that is in the way is moved to NAME.old, and removed once the block ends well.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file: FileIO | None = None
        self._backup: Path | None = None
        with self._explaining_errors():
            self._check()

    def _check(self) -> None:
        if self.path == Path("-"):
            self._file = FileIO(sys.stdout.fileno(), "w", closefd=False)
        elif self.path.is_symlink():
            # As root in a shared folder, following one would let anyone choose what we overwrite.
            raise LoopprofError(f"{self.path} is a symbolic link. Give -o the real path, or -.")
        elif self.path.is_dir():
            raise LoopprofError(f"{self.path} is a folder. Give -o the name of a file.")
        elif self.path.is_char_device() or self.path.is_fifo():
            self._file = FileIO(os.open(self.path, os.O_WRONLY | os.O_NOFOLLOW), "w")
        elif self.path.exists() and not (self.path.is_file() and os.access(self.path, os.W_OK)):
            raise LoopprofError(f"{self.path} is not a writable file. Give -o another path.")
        else:
            tempfile.TemporaryFile(dir=self.path.parent).close()

    def write(self, content: bytes) -> None:
        with self._explaining_errors():
            self._file = self._file or self._create()
            rest = memoryview(content)
            while rest:
                rest = rest[self._file.write(rest) :]

    def _create(self) -> FileIO:
        mode = 0o666
        if self.path.exists():
            mode &= self.path.lstat().st_mode
            suffixes = itertools.chain([".old"], (f".old{n}" for n in itertools.count(2)))
            backups = (Path(f"{self.path}{suffix}") for suffix in suffixes)
            self._backup = self.path.rename(next(p for p in backups if not os.path.lexists(p)))
        return FileIO(os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "w")

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise
        except OSError as error:
            raise LoopprofError(
                f"cannot write {self.path}: {error.strerror}. Give -o a path that you can write, "
                "on a disk with room."
            ) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if self._file:
            self._file.close()
        if self._backup and error:
            error.add_note(f"The earlier {self.path} is kept as {self._backup}.")
        elif self._backup:
            self._backup.unlink()
