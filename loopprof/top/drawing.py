"""Draws a pane or a page as styled lines, in the terminal's own colours."""

import textwrap
from collections.abc import Iterator

from rich.cells import cell_len, chop_cells
from rich.segment import Segment
from rich.style import Style

from loopprof.collectors.words import printable
from loopprof.reports.text.document import Block, Heading, Table
from loopprof.top.fitting import Columns, cut, share_out
from loopprof.top.pane import NO_BAR, SPARKLINE, Pane, PaneRow, Tone
from loopprof.top.sorting import Order, descends, sorted_column

# Segments hold text as it is, with no markup to escape.
Line = list[Segment]

PLAIN = Style()
BOLD = Style(bold=True)
FAINT = Style(dim=True)
ACCENT = Style(color="cyan")
REVERSE = Style(reverse=True)
# Yellow letters cannot be read on a light background, so alarms bring their own.
BADGES: dict[Tone, Style] = {
    "plain": REVERSE,
    "good": Style(color="black", bgcolor="green"),
    "warning": Style(color="black", bgcolor="bright_yellow"),
    "critical": Style(color="bright_white", bgcolor="red", bold=True),
}
_BAD = Style(color="red", bold=True)
_MARGIN = 2


def filled(line: Line, width: int, style: Style = PLAIN) -> Line:
    """Exactly that wide."""
    if Segment.get_line_length(line) > width > 0:
        return [*Segment.adjust_line_length(line, width - 1), Segment("…", style)]
    return Segment.adjust_line_length(line, width, style)


def wrapped(text: str, width: int, indent: int = 0) -> list[str]:
    """The first line leaves `indent` cells for a label."""
    lines = textwrap.wrap(
        printable(text), max(width, 1), initial_indent=" " * indent, break_on_hyphens=False
    )
    return [line.lstrip() for line in lines] or [""]


def _gutter(is_cursor: bool) -> Segment:
    return Segment("> " if is_cursor else "  ", BOLD + ACCENT)


def _title(pane: Pane, shown: range, width: int, focused: bool) -> Line:
    title, note = pane.title, ""
    is_alarming = False
    if not shown and (words := pane.gist if pane.rows else pane.absence):
        title, note = f"{title}:", f" {printable(words)}"
        is_alarming = any(row.tone == "critical" for row in pane.rows)
    elif 0 < len(shown) < len(pane.rows):
        note = f" {shown.start + 1}-{shown.stop} of {len(pane.rows):,}"
    rule = (" " + "─" * width)[: max(width - cell_len(title + note) - 2, 0)]
    return [
        Segment("─ ", FAINT),
        Segment(title, BOLD + ACCENT if focused else BOLD),
        Segment(note, _BAD if is_alarming else PLAIN),
        Segment(rule, FAINT),
    ]


def _prose(row: PaneRow, width: int, is_cursor: bool, most_lines: int | None = None) -> list[Line]:
    label, text = row.cells
    badge = [Segment(f" {label} ", BADGES[row.tone]), Segment(" ", PLAIN)] if label else []
    indent = Segment.get_line_length(badge)
    texts = wrapped(text, width - _MARGIN, indent)
    if most_lines and len(texts) > most_lines:
        room = width - _MARGIN - (indent if most_lines == 1 else 0)
        texts[most_lines - 1 :] = [cut(" ".join(texts[most_lines - 1 :]), room)]
    first, *others = (Segment(text, PLAIN) for text in texts)
    return [[_gutter(is_cursor), *badge, first], *([_gutter(False), each] for each in others)]


def _prose_lines(pane: Pane, shown: range, width: int, room: int, cursor: int | None) -> list[Line]:
    rows = pane.rows[shown.start : shown.stop]
    whole = [len(_prose(row, width, False)) for row in rows]
    brief = [1 if row.is_aside else lines for row, lines in zip(rows, whole, strict=True)]
    ones = [1] * len(rows)
    shares = share_out(room, share_out(room, ones, brief, ones), whole, ones)
    return [
        line
        for index, share in zip(shown, shares, strict=True)
        for line in _prose(pane.rows[index], width, index == cursor, share)
    ]


def _bars(text: str, style: Style) -> Line:
    bars = text.lstrip(NO_BAR)
    return [Segment(text.removesuffix(bars), FAINT), Segment(bars, ACCENT + style)]


def _table_lines(
    pane: Pane, shown: range, width: int, cursor: int | None, order: Order
) -> Iterator[Line]:
    column = sorted_column(pane, order)
    arrow = "▼" if descends(pane, order) else "▲"
    headings = [name + arrow if name == column else name for name in pane.columns]
    rows = [row.cells for row in pane.rows[shown.start : shown.stop]]
    if "cumulative" in headings and order not in (Order(), Order("self")):
        # It is a running total only in the report's own order.
        at = headings.index("cumulative")
        headings, *rows = ([*cells[:at], *cells[at + 1 :]] for cells in (headings, *rows))
    columns = Columns(headings, rows, pane.word_columns, width - _MARGIN, pane.expendable)
    yield [_gutter(False), Segment(columns.line(headings), FAINT)]
    for index, cells in zip(shown, rows, strict=True):
        style = _BAD if pane.rows[index].tone == "critical" else PLAIN
        style += BOLD if index == cursor else PLAIN
        line = [_gutter(index == cursor)]
        for heading, text in columns.cells(cells):
            line += _bars(text, style) if heading == SPARKLINE else [Segment(text, style)]
        yield [*line[:-1], Segment(line[-1].text.rstrip(), style)]


def height_range(pane: Pane, width: int) -> tuple[int, int]:
    """The least and the most lines that a pane can use, if it shows more than its gist."""
    if not pane.rows:
        return 1, 1
    if pane.columns:
        return 3, 2 + len(pane.rows)
    return 2, 1 + sum(len(_prose(row, width, False)) for row in pane.rows)


def draw_pane(pane: Pane, width: int, height: int, cursor: int | None, order: Order) -> list[Line]:
    room = max(height - (2 if pane.columns else 1), 0)
    first = max((cursor or 0) - room + 1, 0)
    shown = range(first, min(first + room, len(pane.rows)))
    lines = [_title(pane, shown, width, focused=cursor is not None)]
    if shown and pane.columns:
        lines += _table_lines(pane, shown, width, cursor, order)
    elif shown:
        lines += _prose_lines(pane, shown, width, room, cursor)
    return [filled(line, width) for line in [*lines, *[[]] * height][:height]]


def _block_lines(block: Block, width: int) -> Iterator[tuple[str, Style]]:
    if isinstance(block, Table):
        columns = Columns(block.columns, block.rows, block.word_columns, width)
        yield columns.line(block.columns), FAINT
        for row in block.rows:
            # A long function name or path is folded, not lost.
            yield from ((part, PLAIN) for part in chop_cells(columns.line(row), max(width, 2)))
    else:
        style = BOLD if isinstance(block, Heading) else PLAIN
        yield from ((text, style) for text in wrapped(block.text, width))


def draw_page(blocks: list[Block], width: int) -> list[Line]:
    lines: list[Line] = [[]]
    for block in blocks:
        lines += ([Segment(f" {text}", style)] for text, style in _block_lines(block, width - 1))
        if not isinstance(block, Heading):
            lines.append([])
    return lines[:-1]
