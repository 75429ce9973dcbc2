"""Fits tables to a width, and panes to a height."""

from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size

from loopprof.collectors.words import printable
from loopprof.top.history import HISTORY_S
from loopprof.top.pane import SPARKLINE

# What a narrow table gives up, in this order, unless its pane has an order of its own.
_EXPENDABLE = (
    *("cumulative", "busy p50", "wait p50", "p50", "waits in", "±", "cpu wait", "blocked"),
    *("iterations", "accept phases/s", "% in calls", "errors", "queue", "costliest", "max"),
    *("p99", "busy p99", "wait p99", "backlog", "cpu/call", "wall/call", SPARKLINE),
)
_GAP = 2
# As in `1.23 ms`. Columns that kept to their contents would shift every second.
_DURATION_CELLS = 7
# Enough for a thread and its id. A longer name is cut rather than lose another column.
_LEAST_NAME_CELLS = 25


def cut(text: str, width: int) -> str:
    if cell_len(text) <= width:
        return text
    return set_cell_size(text, width - 1) + "…" if width > 0 else ""


class Columns:
    """The columns of a table that fit a width, and how wide each is."""

    def __init__(
        self,
        headings: Sequence[str],
        rows: Sequence[Sequence[str]],
        word_columns: int,
        width: int,
        expendable: Sequence[str] = (),
    ) -> None:
        self._headings = headings
        self._first_word = len(headings) - word_columns
        self._widths = {index: self._natural(index, rows) for index in range(len(headings))}
        for heading in expendable or _EXPENDABLE:
            if self._spare(width) < 0 and heading != headings[-1]:
                self._widths = {i: w for i, w in self._widths.items() if headings[i] != heading}
        last = len(headings) - 1
        spare = self._spare(width) - max(self._widths[last] - _LEAST_NAME_CELLS, 0)
        for index in self._widths:
            if headings[index] == SPARKLINE and spare > 0:
                self._widths[index] = min(self._widths[index] + spare, HISTORY_S)

    def cells(self, row: Sequence[str]) -> list[tuple[str, str]]:
        """Each heading that fits, with the row's cell, padded and followed by the gap."""
        return [(self._headings[index], self._padded(index, row[index])) for index in self._widths]

    def line(self, row: Sequence[str]) -> str:
        return "".join(cell for _, cell in self.cells(row)).rstrip()

    def _natural(self, index: int, rows: Sequence[Sequence[str]]) -> int:
        if self._headings[index] == SPARKLINE:
            return len(SPARKLINE)
        cells = [self._headings[index], *(printable(row[index]) for row in rows)]
        is_time = index < self._first_word and any(cell.endswith("s") for cell in cells[1:])
        return max(_DURATION_CELLS if is_time else 0, *map(cell_len, cells))

    def _spare(self, width: int) -> int:
        *others, last = self._widths.values()
        return width - sum(others) - _GAP * len(others) - min(last, _LEAST_NAME_CELLS)

    def _padded(self, index: int, cell: str) -> str:
        width = self._widths[index]
        text = cell[-width:] if self._headings[index] == SPARKLINE else printable(cell)
        padding = " " * (width - cell_len(text))
        return (padding + text if index < self._first_word else text + padding) + " " * _GAP


def share_out(room: int, least: list[int], most: list[int], weights: list[int]) -> list[int]:
    """Each gets its least, and then `weight` more lines a turn until it has its most."""
    given = list(least)
    turns = [index for index, weight in enumerate(weights) for _ in range(weight)]
    while sum(given) < min(room, sum(most)):
        for index in turns:
            if given[index] < most[index] and sum(given) < room:
                given[index] += 1
    return given
