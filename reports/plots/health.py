"""Event loops and listeners over time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from loopprof.collectors.model.listeners import Listeners, ListenerSums
from loopprof.collectors.model.stalls import StallRecord
from loopprof.collectors.model.timeline import MAX_ROWS, LoopStep, Step
from loopprof.collectors.words import ratio
from loopprof.reports.analysis.loops import LoopThreads, loops_in
from loopprof.reports.plots import style
from loopprof.reports.plots.style import Chart
from loopprof.reports.plots.time_axis import Lane, TimeAxis

_MAX_LINES = 6
_PANEL_INCHES = 1.55
_STALL_MARK: dict[str, Any] = {"marker": "v", "markersize": 8, "mec": style.INK, "linestyle": ""}


@dataclass(frozen=True)
class LoopLine:
    name: str
    lane: Lane
    loop: LoopThreads
    stalls: list[StallRecord]

    @cached_property
    def is_timed(self) -> bool:
        """No one thread's time is that of a shared loop, so only its stalls are plotted."""
        return self.loop.utilization is not None

    def busy_percent(self, step: Step) -> float | None:
        row = self._row(step)
        return ratio(100 * row.busy_ns, row.busy_ns + row.wait_ns) if row else None

    def longest_ns(self, step: Step) -> float | None:
        row = self._row(step)
        return (row.busy_max_ns or None) if row else None

    def _row(self, step: Step) -> LoopStep | None:
        return step.loops.kept.get(self.loop.threads[0].key) if self.is_timed else None


@dataclass(frozen=True)
class ListenerLine:
    name: str
    lane: Lane
    inode: int
    totals: ListenerSums

    def accepted_per_s(self, step: Step) -> float | None:
        row = step.listeners.kept.get(self.inode)
        # With none at all, it may be a ring that accepts, which makes no call to count.
        known = row and self.totals.accepted
        return ratio(row.accepted * 1e9, step.covered_ns) if row and known else None

    def queue_max(self, step: Step) -> float | None:
        row = step.listeners.kept.get(self.inode)
        return row.queue_max if row else None

    def drops_per_s(self, step: Step) -> float | None:
        row = step.listeners.kept.get(self.inode)
        return row.drops * 1e9 / step.duration_ns if row else None


_ListenerFigure = Callable[[ListenerLine, Step], float | None]


def loop_lines(axis: TimeAxis) -> list[LoopLine]:
    """Those with a busy time or a stall: the worst stalled first, and then the busiest."""
    lines = []
    for lane in axis.lanes:
        for loop in loops_in(lane.source):
            stalls = list(filter(loop.is_held_by, loop.stalls))
            if stalls or (loop.utilization is not None and lane.source.measures("loops")):
                number = f"{loop.pid}, shared" if loop.handed_around else loop.tids[0]
                name = f"{lane.prefix}{loop.name} ({number})"
                lines.append(LoopLine(name, lane, loop, stalls))

    def interest(line: LoopLine) -> tuple[int, int]:
        return line.stalls[0].duration_ns if line.stalls else 0, line.loop.counts.busy_ns

    return sorted(lines, key=interest, reverse=True)


def listener_lines(axis: TimeAxis) -> list[ListenerLine]:
    """Those that saw a connection, worst first."""

    def interest(totals: ListenerSums) -> tuple[int, int, int]:
        return totals.dropped, totals.queue_max, totals.accepted

    lines = [
        ListenerLine(f"{lane.prefix}{each.address}", lane, inode, each)
        for lane in axis.lanes
        for inode, each in (lane.source.listeners or Listeners()).sums.items()
        if any(interest(each))
    ]
    return sorted(lines, key=lambda line: interest(line.totals), reverse=True)


def _plot(axes: Axes, lane: Lane, read: Callable[[Step], float | None], index: int) -> None:
    axes.plot(*lane.stairs(read), **style.line_style(index))


def _keys(lines: int) -> list[Artist]:
    return [Line2D([], [], **style.line_style(index)) for index in range(lines)]


def _mark_stall(column: Sequence[Axes], lane: Lane, stall: StallRecord, colour: str) -> None:
    """The shade is its length. The mark shows even where that is less than a pixel."""
    start_s = max(lane.seconds(stall.start_ns), lane.seconds(lane.steps[0].start_ns))
    end_ns = min(stall.start_ns + stall.duration_ns, lane.steps[-1].end_ns)
    end_s = max(lane.seconds(end_ns), start_s)
    for axes in column:
        axes.axvspan(start_s, end_s, color=colour, alpha=0.15, linewidth=0)
    column[-1].plot((start_s + end_s) / 2, stall.duration_ns, color=colour, **_STALL_MARK)


def _draw_loops(axis: TimeAxis, lines: list[LoopLine], timed: bool, figure: Figure) -> None:
    has_busy = any(line.is_timed for line in lines)
    column = figure.subplots(has_busy + timed, sharex=True, squeeze=False)[:, 0]
    busy, longest = column[0], column[-1]
    keys, names = _keys(len(lines)), [line.name for line in lines]
    for index, line in enumerate(lines):
        if line.is_timed:
            _plot(busy, line.lane, line.busy_percent, index)
        else:
            keys[index] = Line2D([], [], color=style.colour(index), **_STALL_MARK)
        if line.is_timed and timed:
            _plot(longest, line.lane, line.longest_ns, index)
        for stall in line.stalls:
            _mark_stall(list(column), line.lane, stall, style.colour(index))
    if has_busy:
        style.from_zero(busy, "Utilization", "% busy", 1)
    if timed:
        style.log_durations(longest, "Longest iteration" if has_busy else "Stalls", "busy time")
    if any(line.stalls for line in lines):
        keys.append(Line2D([], [], color=style.PALE, **_STALL_MARK))
        names.append("stall, shaded for its length")
    axis.label(column[-1])
    style.add_legend(figure, keys, names)


def _omissions(what: str, lines: int, trimmed: bool) -> Iterator[str]:
    if lines > _MAX_LINES:
        yield f"These are the {_MAX_LINES} worst {what} of {lines:,}."
    if trimmed:
        yield f"A line breaks where it was not among the {MAX_ROWS} busiest."


def loop_chart(axis: TimeAxis, subject: str) -> Chart | None:
    """None if no loop was seen to be busy."""
    lines = loop_lines(axis)
    shown = lines[:_MAX_LINES]
    if not any(line.stalls or any(map(line.busy_percent, line.lane.steps)) for line in shown):
        return None
    timed = any(line.stalls or any(map(line.longest_ns, line.lane.steps)) for line in shown)
    has_busy = any(line.is_timed for line in shown)
    words = ["An iteration is counted in the step in which it ended."] * (timed and has_busy)
    if not all(line.is_timed for line in shown):
        words.append("Of a loop that threads share, only the stalls are shown.")
    if any(line.loop.counts.stalls > len(line.stalls) > 0 for line in shown):
        words.append("Only the longest stalls are marked.")
    trimmed = any(step.loops.trimmed for line in shown for step in line.lane.steps)
    return Chart(
        "event-loops",
        "Event loops over time",
        partial(_draw_loops, axis, shown, timed),
        height_inches=0.6 + _PANEL_INCHES * (has_busy + timed),
        note=subject,
        caption=" ".join([*words, *_omissions("loops", len(lines), trimmed), axis.step_words]),
    )


def _listener_panels(lines: list[ListenerLine]) -> list[tuple[str, str, _ListenerFigure]]:
    """Each has a title, a unit and a figure. One that would be 0 throughout is left out."""
    panels: list[tuple[str, str, _ListenerFigure]] = []
    if any(line.totals.accepted for line in lines):
        panels.append(("Accepted", "connections/s", ListenerLine.accepted_per_s))
    if any(line.totals.queue_max for line in lines):
        panels.append(("Deepest accept queue", "connections", ListenerLine.queue_max))
    if any(line.totals.dropped for line in lines):
        panels.append(("Dropped", "connections/s", ListenerLine.drops_per_s))
    return panels


def _draw_listeners(axis: TimeAxis, lines: list[ListenerLine], figure: Figure) -> None:
    panels = _listener_panels(lines)
    column = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, (title, unit, read) in zip(column, panels, strict=True):
        for index, line in enumerate(lines):
            _plot(axes, line.lane, partial(read, line), index)
        style.from_zero(axes, title, unit, 1)
    axis.label(column[-1])
    names = [f"{line.name}, backlog {line.totals.backlog:,}" for line in lines]
    style.add_legend(figure, _keys(len(lines)), names)


def listener_chart(axis: TimeAxis, subject: str) -> Chart | None:
    """None if no listener saw a connection."""
    lines = listener_lines(axis)
    shown = lines[:_MAX_LINES]
    if not shown:
        return None
    words = []
    if not any(line.totals.queue_max for line in shown):
        words.append("No queue was seen to form.")
    if not any(line.totals.dropped for line in shown):
        words.append("No connection was dropped.")
    if any(line.lane.source.header.budget for line in shown):
        words.append("The rate of accepts is that in the windows, where the table has their count.")
    trimmed = any(step.listeners.trimmed for line in shown for step in line.lane.steps)
    return Chart(
        "listeners",
        "Listeners over time",
        partial(_draw_listeners, axis, shown),
        height_inches=0.6 + _PANEL_INCHES * len(_listener_panels(shown)),
        note=subject,
        caption=" ".join([*words, *_omissions("listeners", len(lines), trimmed), axis.step_words]),
    )
