"""Arranges the whole screen for a terminal of any size."""

from dataclasses import dataclass
from itertools import chain

from rich.cells import cell_len
from rich.segment import Segment

from loopprof.collectors.words import printable
from loopprof.top import drawing
from loopprof.top.drawing import BADGES, BOLD, PLAIN, REVERSE, Line, filled
from loopprof.top.fitting import cut, share_out
from loopprof.top.headline import requests_words, span_words, target_words, totals_words
from loopprof.top.pane import Pane, Tone
from loopprof.top.view import Page, View

# From these sizes on, the flat profile and the processes are both shown.
WIDE_COLUMNS = 160
TALL_LINES = 40
_FLAT_PROFILE_COLUMNS = 96
_ONE_LINE_TOTALS_COLUMNS = 140
_MAIN_PANES = ("calls", "groups")
# Side by side on a wide screen.
_PAIRS = (("requests", "peers"), _MAIN_PANES, ("listeners", "connections"))
_OPENING_ORDER = (
    *("verdict", *_MAIN_PANES, "requests", "loops", "stalls"),
    *("peers", "account", "listeners", "connections"),
)
# These count the title and the headings.
_USEFUL_VERDICT_LINES = 4
_USEFUL_TABLE_LINES = 5
# What a table needs besides its title.
_LEAST_OPEN_LINES = 2
# Panes are set apart only if there are this many lines to spare for each.
_LINES_FOR_SPACING = 2

_PANE_KEYS = [
    ("?", "help"),
    ("q", "quit"),
    ("Enter", "open"),
    ("s", "sort"),
    ("t", "threads"),
    ("l", "span"),
    ("p", "pause"),
    ("w", "save"),
    ("Tab", "pane"),
    ("z", "zoom"),
    ("r", "reverse"),
    ("a", "report"),
]
_PAGE_KEYS = [("Esc", "back"), ("↑↓", "scroll"), ("p", "pause"), ("w", "save")]

# Panes side by side, each with its width.
Band = list[tuple[Pane, int]]


@dataclass(frozen=True)
class Banner:
    text: str
    tone: Tone


def is_roomy(width: int, height: int) -> bool:
    return width >= WIDE_COLUMNS or height >= TALL_LINES


def _heading(view: View, target: str, width: int) -> list[Line]:
    moment = view.moment
    when = ""
    if moment:
        target = target_words(moment, target)
        when = span_words(moment) + (f" to {moment.at.astimezone():%H:%M:%S}" if moment.at else "")
    right = [Segment(" PAUSED ", BADGES["warning"])] if view.paused else []
    right.append(Segment(f" {when} ", REVERSE))
    room = max(width - Segment.get_line_length(right), 0)
    title = cut(f" loopprof top: {printable(target)}", room)
    bar = [Segment(title + " " * (room - cell_len(title)), REVERSE + BOLD), *right]
    if not moment:
        return [bar, [Segment(" Attached. No figures yet.", PLAIN)]]
    requests = Segment(f" {requests_words(moment.report)}", BOLD)
    totals = Segment(f" {totals_words(moment.report)}", PLAIN)
    if width >= _ONE_LINE_TOTALS_COLUMNS:
        return [bar, [requests, Segment(";", PLAIN), totals]]
    return [bar, [requests], [totals]]


def _banner(banner: Banner, width: int) -> list[Line]:
    style = BADGES[banner.tone]
    texts = drawing.wrapped(banner.text, width - 2)
    return [filled([Segment(f" {text}", style)], width, style) for text in texts]


def _key_line(keys: list[tuple[str, str]], width: int) -> Line:
    line: Line = []
    for key, action in keys:
        more = [Segment(f" {key}", BOLD + drawing.ACCENT), Segment(f" {action} ", PLAIN)]
        if Segment.get_line_length(line + more) <= width:
            line += more
    return line


def _bands(view: View, width: int) -> list[Band]:
    panes = {pane.name: pane for pane in view.panes}
    if view.zoomed:
        return [[(panes[view.cursor.pane], width)]]
    bands = {pane.name: [(pane, width)] for pane in view.panes}
    for first, second in _PAIRS if width >= WIDE_COLUMNS else ():
        if first in panes and second in panes:
            left = max(width // 2, _FLAT_PROFILE_COLUMNS if first == "calls" else 0)
            bands[first] = [(panes[first], left), (panes[second], width - left - 1)]
            del bands[second]
    return list(bands.values())


def _holds(band: Band, *names: str) -> bool:
    return any(pane.name in names for pane, _ in band)


def _height_range(band: Band) -> tuple[int, int]:
    least, most = zip(*(drawing.height_range(pane, width) for pane, width in band), strict=True)
    return max(least), max(most)


def _draw_band(view: View, band: Band, height: int) -> list[Line]:
    drawn: list[list[Line]] = []
    for pane, width in band:
        cursor = view.cursor.index if pane.name == view.cursor.pane else None
        lines = drawing.draw_pane(pane, width, height, cursor, view.orders[pane.name])
        drawn.append([[Segment(" ", PLAIN), *line] for line in lines] if drawn else lines)
    return [list(chain(*parts)) for parts in zip(*drawn, strict=True)]


def _useful_height(band: Band) -> int:
    least, most = _height_range(band)
    first = band[0][0]
    if first.name == "verdict":
        least = _USEFUL_VERDICT_LINES + min(len(first.rows) - 1, 2)
    elif first.name in _MAIN_PANES:
        least = _USEFUL_TABLE_LINES
    elif not first.columns:
        least = most
    return min(least, most)


def _heights(bands: list[Band], cursor: str, room: int) -> list[int]:
    """Each band has a line for its gist. As many as fit are opened, the cursor's first."""
    least, most = [1] * len(bands), [1] * len(bands)
    for name in cursor, *_OPENING_ORDER:
        for index, band in enumerate(bands):
            if not _holds(band, name):
                continue
            spare, useful = room - sum(least) + least[index], _useful_height(band)
            if useful <= spare or (name in (cursor, "verdict") and _height_range(band)[0] <= spare):
                least[index], most[index] = min(useful, spare), _height_range(band)[1]
    weights = [2 if _holds(band, "verdict", *_MAIN_PANES) else 1 for band in bands]
    return share_out(room, least, most, weights)


def _panes(view: View, width: int, height: int) -> list[Line]:
    bands, cursor = _bands(view, width), view.cursor.pane
    # A tiny terminal loses panes from the bottom, but never the one with the cursor.
    while len(bands) > max(height - _LEAST_OPEN_LINES, 1):
        del bands[-2 if _holds(bands[-1], cursor) else -1]
    spacing = (
        1 if height >= sum(map(_useful_height, bands)) + _LINES_FOR_SPACING * len(bands) else 0
    )
    heights = _heights(bands, cursor, height - spacing * len(bands))
    lines: list[Line] = []
    for band, band_height in zip(bands, heights, strict=True):
        lines += [[]] * spacing + _draw_band(view, band, band_height)
    return lines


def _page(page: Page, width: int, height: int) -> tuple[list[Line], Line]:
    lines = drawing.draw_page(page.blocks, width)
    page.first_line = min(page.first_line, max(len(lines) - height, 0))
    keys = _key_line(_PAGE_KEYS, width)
    if (below := len(lines) - page.first_line - height) > 0:
        keys.append(Segment(f" {below:,} more below ", REVERSE))
    return lines[page.first_line :], keys


def draw_screen(
    view: View, target: str, banners: list[Banner], width: int, height: int
) -> list[Line]:
    top = _heading(view, target, width)
    for banner in banners:
        top += _banner(banner, width)
    top = top[: max(height - 1, 1)]
    room = max(height - len(top) - 1, 0)
    if view.page:
        body, keys = _page(view.page, width, room)
    else:
        body, keys = _panes(view, width, room) if view.panes else [], _key_line(_PANE_KEYS, width)
    lines = [*top, *[*body, *[[]] * room][:room], keys]
    return [filled(line, width) for line in lines[:height]]
