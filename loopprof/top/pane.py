"""A pane of the live view: a table or some prose, with what each row stands for."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Literal

from loopprof.reports.loop_model import Check, Finding, Listener, Loop
from loopprof.reports.model import Cpu, Group, Syscall
from loopprof.reports.request_model import Connections, Peer, Requests
from loopprof.reports.text.document import Block, Table
from loopprof.top.history import SeenStall

# The heading of the column that takes whatever width is spare.
SPARKLINE = "busy, by second"
NO_BAR = "·"

_Served = Listener | Requests | Peer | Connections
Subject = Finding | list[Check] | Loop | Syscall | Cpu | Group | _Served | SeenStall | None
Tone = Literal["plain", "good", "warning", "critical"]
SortKey = float | str | None


@dataclass
class PaneRow:
    # The same from one second to the next.
    identity: Hashable
    cells: list[str]
    subject: Subject = None
    # By heading, for the columns that sort.
    sort_keys: dict[str, SortKey] = field(default_factory=dict)
    tone: Tone = "plain"
    # Prose that is cut to one line before any other is cut.
    is_aside: bool = False


@dataclass
class Pane:
    """Without columns it is prose, and each row is a label and a sentence or two."""

    name: str
    title: str
    rows: list[PaneRow]
    columns: list[str] = field(default_factory=list)
    word_columns: int = 1
    # What to say in place of no rows.
    absence: str = "none"
    # What to say beside the title when there is no room for the rows.
    gist: str = ""
    # The columns that a narrow screen gives up first, in this order.
    expendable: tuple[str, ...] = ()
    # The columns in which the least is the most telling.
    least_first: tuple[str, ...] = ()


def first_table(blocks: Iterable[Block]) -> Table:
    return next(block for block in blocks if isinstance(block, Table))


def first_of(words: str, rows: int) -> str:
    """For a gist that tells of one row."""
    return f"{words} (1 of {rows:,})" if rows > 1 else words
