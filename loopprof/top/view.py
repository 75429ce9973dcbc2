"""What the user has chosen to look at, and what each key does to that."""

import copy
import itertools
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace

from loopprof.reports.analysis.groups import Grouping
from loopprof.reports.text.document import Block
from loopprof.top.pages import HELP, page_of
from loopprof.top.pane import Pane
from loopprof.top.panes import panes_of
from loopprof.top.sorting import Order, next_order, sorted_rows
from loopprof.top.watch import SPANS, USUAL_SPAN_S, Moment, Span, Watch

_GROUPINGS: tuple[Grouping | None, ...] = (None, "process", "thread")


@dataclass
class Cursor:
    pane: str = "verdict"
    index: int = 0
    # Once moved, it stays with its row as the order changes.
    identity: Hashable = None


@dataclass
class Page:
    blocks: list[Block]
    # The pane and row that it is kept up to date from. If the row goes, the page stays.
    source: tuple[str, Hashable] | None = None
    is_report: bool = False
    first_line: int = 0


class View:
    def __init__(self, watch: Watch, by: Grouping | None) -> None:
        self.span: Span = USUAL_SPAN_S
        self.by = by
        # Whether there is room for the flat profile and the processes at once.
        self.roomy = False
        self.zoomed = False
        self.cursor = Cursor()
        self.orders: defaultdict[str, Order] = defaultdict(Order)
        self.page: Page | None = None
        self.moment: Moment | None = None
        self.panes: list[Pane] = []
        self._watch = watch
        self._frozen: list[Moment] | None = None

    @property
    def paused(self) -> bool:
        return self._frozen is not None

    def update(self) -> None:
        by = self.by or ("process" if self.roomy else None)
        moments = self._watch.moments([(self.span, by)]) if self._frozen is None else self._frozen
        chosen = (each for each in moments if (each.span, each.by) == (self.span, by))
        self.moment = next(chosen, self.moment)
        if not self.moment:
            return
        hidden = "calls" if self.by and not self.roomy else None
        self.panes = [pane for pane in panes_of(self.moment) if pane.name != hidden]
        for pane in self.panes:
            pane.rows = sorted_rows(pane, self.orders[pane.name])
        self._place_cursor()
        self._update_page(self.moment)

    def toggle_pause(self) -> None:
        """Keeps every span and grouping, so that all the keys still work."""
        views = itertools.product(SPANS, _GROUPINGS)
        self._frozen = None if self.paused else copy.deepcopy(self._watch.moments(views))
        self.update()

    def next_span(self) -> None:
        self.span = SPANS[(SPANS.index(self.span) + 1) % len(SPANS)]
        self.update()

    def next_grouping(self) -> None:
        if self.roomy:
            self.by = None if self.by == "thread" else "thread"
        else:
            self.by = _GROUPINGS[(_GROUPINGS.index(self.by) + 1) % len(_GROUPINGS)]
        self.cursor, self.page = Cursor("groups" if self.by or self.roomy else "calls"), None
        self.update()

    def sort(self, reverse: bool) -> None:
        """From the verdict, which has no columns, it is the main table that sorts."""
        main_table = "groups" if self.by else "calls"
        pane = self._pane(main_table if self.cursor.pane == "verdict" else self.cursor.pane)
        if not pane or self.page:
            return
        order = self.orders[pane.name]
        self.orders[pane.name] = (
            replace(order, reverse=not order.reverse) if reverse else next_order(pane, order)
        )
        self.cursor = Cursor(pane.name)
        self.update()

    def move(self, rows: int) -> None:
        """A single step crosses into the next pane. A longer one stops at the edge."""
        if self.page:
            self.page.first_line = max(self.page.first_line + rows, 0)
        elif pane := self._pane(self.cursor.pane):
            index = self.cursor.index + rows
            if abs(rows) == 1 and not 0 <= index < len(pane.rows) and not self.zoomed:
                pane = self._neighbour(rows)
                index = 0 if rows > 0 else len(pane.rows) - 1
            if pane.rows:
                index = min(max(index, 0), len(pane.rows) - 1)
                self.cursor = Cursor(pane.name, index, pane.rows[index].identity)

    def jump(self, panes: int) -> None:
        if self.panes and not self.page:
            self.cursor = Cursor(self._neighbour(panes).name)

    def open_row(self) -> None:
        pane = self._pane(self.cursor.pane)
        if self.page:
            self.page = None
        elif pane and pane.rows and self.moment:
            row = pane.rows[self.cursor.index]
            self.page = Page(page_of(row.subject, self.moment), (pane.name, row.identity))

    def toggle_zoom(self) -> None:
        self.zoomed = not self.zoomed

    def toggle_report(self) -> None:
        self.page = None if self.page and self.page.is_report else Page([], is_report=True)
        self.update()

    def toggle_help(self) -> None:
        self.page = None if self.page and self.page.blocks is HELP else Page(HELP)

    def back(self) -> bool:
        """Returns whether there was anything to go back from."""
        if self.page:
            self.page = None
        elif self.zoomed:
            self.zoomed = False
        else:
            return False
        return True

    def _pane(self, name: str) -> Pane | None:
        return next((pane for pane in self.panes if pane.name == name), None)

    def _neighbour(self, step: int) -> Pane:
        panes = [pane for pane in self.panes if pane.rows or pane.name == self.cursor.pane]
        at = [pane.name for pane in panes].index(self.cursor.pane)
        return panes[(at + step) % len(panes)]

    def _place_cursor(self) -> None:
        pane = self._pane(self.cursor.pane)
        if not pane:
            self.cursor = Cursor()
            return
        identities = [row.identity for row in pane.rows]
        if self.cursor.identity in identities:
            self.cursor.index = identities.index(self.cursor.identity)
        self.cursor.index = max(min(self.cursor.index, len(identities) - 1), 0)

    def _update_page(self, moment: Moment) -> None:
        if self.page and self.page.is_report:
            self.page.blocks = page_of(None, moment)
        elif self.page and self.page.source and (pane := self._pane(self.page.source[0])):
            for row in pane.rows:
                if row.identity == self.page.source[1]:
                    self.page.blocks = page_of(row.subject, moment)
