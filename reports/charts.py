"""Line charts and density plots of repeated runs."""

import io
import statistics
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullFormatter
from scipy import stats

from loopprof.reports.words import printable

# Okabe and Ito's colours, which stay apart for colour-blind readers, with grey for their yellow.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "black", "grey")
_MARKERS = "os^Dv<>P"
_PANEL_INCHES = (3.6, 2.6)
_LOG_SCALE_SPAN = 50
_DENSITY_COLUMNS = 3


@dataclass(frozen=True)
class Point:
    x: float
    values: list[float]
    hollow: bool = False


# From the name of each line to its points, or of each curve to its sample.
Lines = dict[str, list[Point]]
Samples = dict[str, list[float]]

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a name with dollar signs stays text
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.grid": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.alpha": 0.25,
    "legend.frameon": False,
}


def _grid(title: str, rows: int, columns: int) -> Figure:
    size = max(columns * _PANEL_INCHES[0], 6.5), rows * _PANEL_INCHES[1] + 0.9
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(printable(title), fontweight="bold")
    return figure


def _png(figure: Figure) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=100)
    return image.getvalue()


def _plain(value: float, _: int) -> str:
    return f"{value:,.10g}"


def _colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def _marker(index: int) -> str:
    return _MARKERS[index % len(_MARKERS)]


def _draw_line(axes: Axes, points: list[Point], index: int) -> None:
    points = sorted((point for point in points if point.values), key=lambda point: point.x)
    colour = _colour(index)
    means = [statistics.fmean(point.values) for point in points]
    axes.plot([point.x for point in points], means, color=colour, linewidth=1.3)
    for point, mean in zip(points, means, strict=True):
        axes.vlines(point.x, min(point.values), max(point.values), colour, linewidth=0.8)
        face = "white" if point.hollow else colour
        axes.plot(point.x, mean, _marker(index), color=colour, markerfacecolor=face, markersize=5)


def _scale_y(axes: Axes, label: str, panels: list[Lines]) -> None:
    samples = [p.values for lines in panels for line in lines.values() for p in line if p.values]
    values = [value for sample in samples for value in sample]
    means = list(map(statistics.fmean, samples))
    if values and min(values) > 0 and max(means) > _LOG_SCALE_SPAN * min(means):
        axes.set_yscale("log")
        axes.yaxis.set_minor_formatter(NullFormatter())
        label += " (log scale)"
    else:
        top = max(values, default=0) or 1
        axes.set_ylim(-0.03 * top, 1.06 * top)
    axes.set_ylabel(label)
    axes.yaxis.set_major_formatter(FuncFormatter(_plain))


def line_chart(
    title: str, x_label: str, rows: dict[str, dict[str, Lines]], x_names: list[str] | None = None
) -> bytes:
    """A row of panels for each quantity. With `x_names`, each x is an index into them."""
    first_row = next(iter(rows.values()))
    names = list(dict.fromkeys(name for lines in first_row.values() for name in lines))
    with matplotlib.rc_context(_STYLE):
        figure = _grid(title, len(rows), len(first_row))
        grid = figure.subplots(len(rows), len(first_row), sharex=True, sharey="row", squeeze=False)
        for row, (y_label, panels) in zip(grid, rows.items(), strict=True):
            for axes, lines in zip(row, panels.values(), strict=True):
                for name, points in lines.items():
                    _draw_line(axes, points, names.index(name))
            _scale_y(row[0], y_label, list(panels.values()))
        for top, bottom, panel in zip(grid[0], grid[-1], first_row, strict=True):
            top.set_title(printable(panel))
            bottom.set_xlabel(x_label)
            if x_names:
                bottom.set_xticks(range(len(x_names)), x_names)
            else:
                bottom.locator_params(axis="x", nbins=5)
                bottom.xaxis.set_major_formatter(FuncFormatter(_plain))
        if len(names) > 1:
            keys = [Line2D([], [], color=_colour(i), marker=_marker(i)) for i in range(len(names))]
            labels = list(map(printable, names))
            figure.legend(keys, labels, loc="outside lower center", ncols=min(len(names), 4))
        return _png(figure)


def _draw_densities(axes: Axes, samples: Samples) -> None:
    for index, (name, values) in enumerate(samples.items()):
        colour = _colour(index)
        axes.plot(
            values, [0] * len(values), "|", color=colour, markersize=12, label=printable(name)
        )
        if len(set(values)) > 1:
            margin = 2 * statistics.stdev(values)
            xs = np.linspace(max(min(values) - margin, 0), max(values) + margin, 200)
            density = stats.gaussian_kde(values)(xs)
            axes.plot(xs, density, color=colour)
            axes.fill_between(xs, density, color=colour, alpha=0.15)
    axes.set_yticks([])
    axes.set_ylabel("density")
    axes.locator_params(axis="x", nbins=5)
    axes.xaxis.set_major_formatter(FuncFormatter(_plain))
    axes.legend()


def density_chart(title: str, x_label: str, panels: dict[str, Samples]) -> bytes:
    """A smoothed curve for each sample, over a tick for each run."""
    columns = min(len(panels), _DENSITY_COLUMNS)
    rows = -(-len(panels) // columns)
    with matplotlib.rc_context(_STYLE):
        figure = _grid(title, rows, columns)
        for number, (panel, samples) in enumerate(panels.items(), 1):
            first = figure.axes[0] if figure.axes else None
            axes = figure.add_subplot(rows, columns, number, sharex=first)
            _draw_densities(axes, samples)
            axes.set_title(printable(panel))
            axes.set_xlabel(x_label)
        return _png(figure)
