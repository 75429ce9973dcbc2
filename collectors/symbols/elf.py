"""Names the functions in stacks, from those files on this host that have the same build id."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from loopprof.collectors.model.stalls import Frame, StallRecord
from loopprof.collectors.symbols.mapped_files import files_that_may_be

_DEBUG_FILES = Path("/usr/lib/debug/.build-id")
# Elf64_Sym: name, kind, visibility, section, address, size.
_SYMBOL = struct.Struct("<IBBHQQ")
_FUNCTION = 2
# A sparse or compressed file could otherwise claim all our memory and time.
_MAX_TABLE_BYTES = 1 << 28
_MAX_NOTE_BYTES = 1 << 20


def _build_id(elf: Any) -> str | None:
    for section in elf.iter_sections("SHT_NOTE"):
        for note in section.iter_notes() if section.data_size <= _MAX_NOTE_BYTES else ():
            if note["n_type"] == "NT_GNU_BUILD_ID":
                return str(note["n_desc"])
    return None


def _address_of(elf: Any, offset: int) -> int | None:
    for segment in elf.iter_segments("PT_LOAD"):
        if 0 <= offset - segment["p_offset"] < segment["p_filesz"]:
            return int(offset - segment["p_offset"] + segment["p_vaddr"])
    return None


def _functions_at(elf: Any, addresses: set[int]) -> Iterator[tuple[int, str]]:
    low, high = min(addresses), max(addresses)
    for table in (*elf.iter_sections("SHT_DYNSYM"), *elf.iter_sections("SHT_SYMTAB")):
        if table.compressed or table.data_size > _MAX_TABLE_BYTES:
            continue
        # Node has 100,000 symbols, which the library would take many seconds to parse one by one.
        for name_at, kind, _, _, start, size in _SYMBOL.iter_unpack(table.data()):
            if kind & 0xF == _FUNCTION and start <= high and start + size > low:
                for address in addresses:
                    if start <= address < start + size:
                        yield address, table.stringtable.get_string(name_at)


def _names_in(stream: BinaryIO, build_id: str, offsets: Iterable[int]) -> dict[int, str] | None:
    """None unless the file is the one that ran."""
    from elftools.elf.elffile import ELFFile

    # A program runs however damaged its sections are, and the library fails on those in many ways.
    with suppress(Exception):
        elf = ELFFile(stream)
        if elf.elfclass != 64 or _build_id(elf) != build_id:
            return None
        offset_at = {_address_of(elf, offset) or 0: offset for offset in offsets}
        names = dict(_functions_at(elf, set(offset_at)))
        with (
            suppress(OSError),
            (_DEBUG_FILES / build_id[:2] / f"{build_id[2:]}.debug").open("rb") as debug_stream,
        ):
            names = dict(_functions_at(ELFFile(debug_stream), set(offset_at))) | names
        return {offset_at[address]: name for address, name in names.items()}
    return None


def name_functions(stalls: Iterable[StallRecord]) -> dict[Frame, str]:
    frames: defaultdict[tuple[str, str], dict[int, Frame]] = defaultdict(dict)
    pids = {}
    for stall in stalls:
        for depth, frame in enumerate(stall.stack):
            if frame.build_id:
                # A return address may lie just past the end of its function.
                frames[frame.module, frame.build_id][frame.offset - (depth > 0)] = frame
                pids[frame.module, frame.build_id] = stall.pid
    functions: dict[Frame, str] = {}
    for (module, build_id), frame_at in frames.items():
        for stream in files_that_may_be(module, pids[module, build_id]):
            if (names := _names_in(stream, build_id, frame_at)) is not None:
                functions |= {frame_at[offset]: name for offset, name in names.items()}
                break
    return functions
