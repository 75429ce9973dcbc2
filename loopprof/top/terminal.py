"""Keeps a terminal that cannot be written from hanging the live view."""

import io
import select
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from loopprof.collectors.output.file import discard_writes_to

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class _Terminal(io.FileIO):
    def __init__(self, fd: int, on_loss: Callable[[], None]) -> None:
        super().__init__(fd, "w", closefd=False)
        self._on_loss = on_loss

    def write(self, content: "ReadableBuffer", /) -> int:
        while True:
            try:
                if (written := super().write(content)) is not None:
                    return written
                # Another program has left the terminal non-blocking.
                select.select([], [self], [])
            except OSError:
                discard_writes_to(self.fileno())
                self._on_loss()


@contextmanager
def surviving_terminal_loss(on_loss: Callable[[], None]) -> Iterator[None]:
    """Textual draws on `sys.__stderr__` from a thread, and blocks for good if an error ends it."""
    original = sys.__stderr__
    assert original
    terminal = io.BufferedWriter(_Terminal(original.fileno(), on_loss))
    with io.TextIOWrapper(terminal, original.encoding, original.errors) as stream:
        sys.__stderr__ = stream  # type: ignore[misc]
        try:
            yield
        finally:
            sys.__stderr__ = original  # type: ignore[misc]
