"""Snapshots as plain text, for a pipe or a file."""

import queue
from collections.abc import Iterator

from loopprof.collectors.output.file import OutputFile
from loopprof.reports.analysis.groups import Grouping
from loopprof.reports.text.document import Block, Heading, Paragraph, Table, as_text
from loopprof.top.headline import requests_words, span_words, target_words, totals_words
from loopprof.top.live_trace import LiveTrace
from loopprof.top.pane import SPARKLINE, Pane
from loopprof.top.panes import panes_of
from loopprof.top.sorting import Order, sorted_rows
from loopprof.top.watch import USUAL_SPAN_S, Moment

MAX_ROWS = 12
# Stopping closes one more interval, however short.
_SLIVER_S = 0.1


def _pane(pane: Pane) -> Iterator[Block]:
    rows = [row.cells for row in sorted_rows(pane, Order())[:MAX_ROWS]]
    if not rows:
        yield Paragraph(f"{pane.title}: {pane.absence}")
        return
    part = f" ({len(rows)} of {len(pane.rows):,})" if len(rows) < len(pane.rows) else ""
    yield Heading(pane.title + part)
    if not pane.columns:
        yield from (Paragraph(f"{label}. {text}" if label else text) for label, text in rows)
    else:
        # The snapshots themselves are the history.
        first = pane.columns.count(SPARKLINE)
        yield Table(pane.columns[first:], [row[first:] for row in rows], pane.word_columns)


def snapshot(moment: Moment, target: str) -> str:
    at = f"{moment.at.astimezone():%Y-%m-%d %H:%M:%S} " if moment.at else ""
    blocks: list[Block] = [
        Heading(f"== {at}{target_words(moment, target)}, {span_words(moment)}"),
        Paragraph(requests_words(moment.report)),
        Paragraph(totals_words(moment.report)),
    ]
    return as_text([*blocks, *(block for pane in panes_of(moment) for block in _pane(pane))])


def print_snapshots(trace: LiveTrace, by: Grouping | None, output: OutputFile) -> None:
    """Returns when the trace ends."""
    # Unlike an Event, it may be set from a signal handler.
    changes = queue.SimpleQueue[None]()
    trace.on_change = lambda: changes.put(None)
    trace.on_change()
    printed_ns, told_exit_at, ended = 0, None, False
    while not ended:
        if not trace.ended:
            changes.get()
        ended, exited_at, words = trace.ended, trace.exited_at, trace.exit_words()
        for moment in trace.watch.moments([(USUAL_SPAN_S, by)]):
            if moment.end_ns - printed_ns > (0 if exited_at else _SLIVER_S * 1e9):
                output.write(f"{snapshot(moment, str(trace.selection))}\n".encode())
                printed_ns = moment.end_ns
        if words and exited_at != told_exit_at:
            output.write(f"{words}\n".encode())
            told_exit_at = exited_at
