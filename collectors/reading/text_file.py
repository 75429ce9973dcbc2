"""The numbered lines of a file, which may be gzipped, joined from several, or from a terminal."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from loopprof.collectors.errors import LoopprofError
from loopprof.collectors.tracers.scripted.totals import START_PREFIX

# The longest line that the probe can print is under 4 MB.
MAX_LINE_CHARACTERS = 16 << 20

# A line's number, and its text. One that was cut short has no newline.
Line = tuple[int, str]

HEADER_START = re.compile(r'\{"type": ?"header"')
# Inside a record these words would be in a string, with a quote after them.
_OTHER_START = re.compile(
    rf"(?:{START_PREFIX}format=|(?:Shared c|C)onnection (?:to \S{{1,255}} )?closed)"
    r'[^"]{0,500}$'
)
# A byte order mark, and a terminal's echo of Ctrl-C.
_MARKS = re.compile(r"(?:\ufeff|\^C)+")
_GZIP_MAGIC = b"\x1f\x8b"
_OTHER_COMPRESSIONS = {
    b"BZh": ("bzip2", "bzip2 -dc"),
    b"\xfd7zXZ": ("xz", "xz -dc"),
    b"\x28\xb5\x2f\xfd": ("zstd", "zstd -dc"),
    b"\x04\x22\x4d\x18": ("lz4", "lz4 -dc"),
    b"\x1f\x9d": ("compress", "gzip -dc"),
    b"PK\x03\x04": ("zip", "unzip -p"),
    b"7z\xbc\xaf": ("7-Zip", "7z e -so"),
}


def _pieces(text: str) -> Iterator[str]:
    """Parts a line where one writer stopped with no newline, and another began."""
    starts = [match.start() for match in HEADER_START.finditer(text, 1)]
    if other := _OTHER_START.search(text, 1):
        starts.append(other.start())
    for start, end in zip([0, *starts], [*starts, None], strict=True):
        if piece := text[start:end].removesuffix("\ufeff"):
            yield piece


class TextFile:
    """The path `-` is standard input."""

    def __init__(self, path: Path, label: str) -> None:
        self._path = path
        self.label = label
        # Its gzip data stopped before their end.
        self.ended_early = False
        self.is_empty = False

    def lines(self) -> Iterator[Line]:
        piped = self._path == Path("-")
        try:
            with (
                open(0 if piped else self._path, "rb", closefd=not piped) as file,
                self._text_of(file) as stream,
            ):
                yield from self._lines_of(stream)
        except EOFError:
            self.ended_early = True
        except (gzip.BadGzipFile, zlib.error) as error:
            raise LoopprofError(
                f"{self.label} has damaged gzip data ({error}). Copy it again, or if files were "
                "joined, give them one by one."
            ) from error
        except OSError as error:
            raise LoopprofError(
                f"cannot read {self.label}: {error.strerror}. Give a file made by "
                "`loopprof record`."
            ) from error

    def _text_of(self, file: io.BufferedReader) -> io.TextIOWrapper:
        # A pipe may hold just one byte so far.
        start = file.peek()
        for magic, (name, command) in _OTHER_COMPRESSIONS.items():
            if start.startswith(magic):
                raise LoopprofError(
                    f"{self.label} is compressed with {name}, and loopprof opens only gzip. "
                    f"Unpack it first, as with `{command} FILE > unpacked.loopprof`."
                )
        is_gzip = start and _GZIP_MAGIC.startswith(start[:2])
        content = gzip.GzipFile(fileobj=file) if is_gzip else file
        return io.TextIOWrapper(content, encoding="utf-8", errors="replace")

    def _lines_of(self, stream: io.TextIOWrapper) -> Iterator[Line]:
        number = 0
        while text := stream.readline(MAX_LINE_CHARACTERS):
            number += 1
            if len(text) == MAX_LINE_CHARACTERS:
                raise LoopprofError(
                    f"{self.label} is not a profile: it has a line of over "
                    f"{MAX_LINE_CHARACTERS >> 20} MB."
                )
            if text[0] in "\ufeff^" and (marks := _MARKS.match(text)):
                text = text[marks.end() :]
            # Far quicker than the patterns, which hardly any line needs.
            if '"header"' in text or START_PREFIX in text or " closed" in text:
                yield from ((number, piece) for piece in _pieces(text))
            elif text:
                yield number, text
        self.is_empty = not number
