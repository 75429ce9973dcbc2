"""Keeps a running recording on disk, in files with no name, until the user asks to save it."""

import os
import shutil
import tempfile
import threading
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from loopprof.collectors.errors import LoopprofError
from loopprof.collectors.model.calibration import Calibration
from loopprof.collectors.model.lines import Record, line_of
from loopprof.collectors.model.records import Footer, Header, Interval
from loopprof.collectors.model.stacks import Stacks
from loopprof.collectors.words import duration

# Two parts are kept, so that a forgotten `top` cannot fill a server's disk.
PART_BYTES = 128 << 20
# The probe numbers its stacks afresh long before it has written so much about them.
_MOST_STACK_BYTES = 16 << 20


@dataclass
class _Part:
    file: BinaryIO
    # The header, calibration and stacks that its first lines need, if they are in an earlier part.
    opening: bytes
    size: int = 0
    duration_ns: int = 0

    def append(self, line: bytes) -> None:
        """All of the line, or none of it."""
        self.file.seek(self.size)
        try:
            rest = memoryview(line)
            while rest:
                rest = rest[self.file.write(rest) :]
        except OSError:
            self.file.truncate(self.size)
            raise
        self.size += len(line)


class Journal:
    """One thread may add while another saves. A full disk ends the journal, and nothing else."""

    def __init__(self, part_bytes: int = PART_BYTES) -> None:
        self.problem: str | None = None
        # /tmp is often memory.
        self._folder = os.environ.get("TMPDIR") or "/var/tmp"
        self._part_bytes = part_bytes
        self._lock = threading.Lock()
        self._parts: deque[_Part] = deque()
        self._opening = b""
        self._stack_lines: deque[bytes] = deque()
        self._stack_bytes = 0
        self._running = self._dropped_oldest = False

    def add(self, record: Record) -> None:
        with self._lock:
            if self.problem:
                return
            try:
                self._append(record)
            except OSError as error:
                self.problem = (
                    f"Nothing more is kept for saving: cannot write in {self._folder} "
                    f"({error.strerror}). Set TMPDIR to a folder with room."
                )

    def end_recording(self) -> None:
        """If the tracer failed before its footer, a saved profile must not claim a proper end."""
        self._running = False

    def save(self, path: Path) -> str:
        """Writes a new file, and says what it holds."""
        with self._lock:
            duration_ns = sum(part.duration_ns for part in self._parts)
            if not duration_ns:
                raise LoopprofError(self.problem or "Nothing has been recorded yet.")
            try:
                self._write_new(path)
            except FileExistsError:
                raise LoopprofError(f"{path} exists. Give another name.") from None
            except OSError as error:
                raise LoopprofError(
                    f"Cannot write {path}: {error.strerror}. Give another path."
                ) from error
            which = "the last " if self._dropped_oldest else "only " if self.problem else ""
            return f"saved {which}{duration(duration_ns)} as {path}"

    def close(self) -> None:
        with self._lock:
            while self._parts:
                self._parts.pop().file.close()

    def _append(self, record: Record) -> None:
        if isinstance(record, Header):
            self._opening, self._stack_lines, self._stack_bytes = b"", deque(), 0
        if not self._parts or self._parts[-1].size >= self._part_bytes:
            self._start_part()
        line = line_of(record)
        self._parts[-1].append(line)
        self._running = not isinstance(record, Footer)
        if isinstance(record, Header | Calibration):
            self._opening += line
        elif isinstance(record, Stacks):
            self._stack_lines.append(line)
            self._stack_bytes += len(line)
            while self._stack_bytes > _MOST_STACK_BYTES:
                self._stack_bytes -= len(self._stack_lines.popleft())
        elif isinstance(record, Interval):
            self._parts[-1].duration_ns += record.end_ns - record.start_ns

    def _start_part(self) -> None:
        file = tempfile.TemporaryFile(buffering=0, dir=self._folder)  # noqa: SIM115
        self._parts.append(_Part(file, self._opening + b"".join(self._stack_lines)))
        if len(self._parts) > 2:
            self._parts.popleft().file.close()
            self._dropped_oldest = True

    def _write_new(self, path: Path) -> None:
        output = path.open("xb")
        try:
            with output:
                output.write(self._parts[0].opening)
                for part in self._parts:
                    part.file.seek(0)
                    shutil.copyfileobj(part.file, output)
                if self._running and not self.problem:
                    output.write(line_of(Footer("stopped")))
        except OSError:
            path.unlink()
            raise
