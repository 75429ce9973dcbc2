"""Plots each tracer's overhead and bias, with their intervals."""

from functools import partial

import matplotlib.figure
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from loopprof.collectors.model.calibration import Calibration, Figure, Regime
from loopprof.reports.plots import style
from loopprof.reports.plots.style import Chart
from loopprof.reports.text.calibration_tables import subject_of


def _figures_of(regime: Regime) -> dict[str, Figure]:
    return {
        "overhead of a call": regime.call_overhead_ns,
        "overhead of a switch": regime.switch_overhead_ns,
        "cost to other processes": regime.bystander_call_ns,
        "empty pairs (A/A)": regime.empty_pairs_ns,
        **{f"bias of {role}": regime.bias_of(role) for role in regime.reference_ns},
    }


def _draw_one(axes: Axes, calibration: Calibration) -> list[Artist]:
    """Returns the keys to hot and cold."""
    loads = _figures_of(calibration.hot), _figures_of(calibration.cold)
    names = list(loads[0] | loads[1])
    keys: list[Artist] = []
    for figures, shift, index in zip(loads, (-0.17, 0.17), (1, 0), strict=True):
        bars = axes.errorbar(
            [figure.value for figure in figures.values()],
            [names.index(name) + shift for name in figures],
            xerr=[figure.margin for figure in figures.values()],
            fmt=style.marker(index),
            color=style.colour(index),
            markersize=4.5,
            linewidth=1.1,
            capsize=2,
        )
        keys.append(bars.lines[0])
    axes.set_yticks(range(len(names)), [style.label(name) for name in names])
    axes.tick_params(axis="y", length=0, labelcolor=style.INK)
    axes.invert_yaxis()
    axes.axvline(0, color=style.MUTED, linewidth=0.8)
    style.plain_ticks(axes.xaxis)
    axes.set_xlabel("nanoseconds")
    return keys


def _draw(calibrations: list[Calibration], plot: matplotlib.figure.Figure) -> None:
    for row, calibration in enumerate(calibrations, 1):
        axes = plot.add_subplot(len(calibrations), 1, row)
        keys = _draw_one(axes, calibration)
        axes.locator_params(axis="x", nbins=3 if style.is_narrow(plot) else 10)
        if len(calibrations) > 1:
            axes.set_title(style.label(calibration.tracer))
    loads = ["hot", "cold"]
    if len(calibrations) == 1:
        regimes = calibrations[0].hot, calibrations[0].cold
        loads = [f"{n}: {r.calls_per_s:,.0f} calls/s" for n, r in zip(loads, regimes, strict=True)]
    style.add_legend(plot, keys, loads)


def calibration_chart(calibrations: list[Calibration]) -> Chart:
    note = f"{subject_of(calibrations)}, measured on {calibrations[0].measured_at:%Y-%m-%d}."
    if noisy := [each.tracer for each in calibrations if not each.conclusive]:
        note += f" The host was too noisy to conclude for {', '.join(noisy)}."
    return Chart(
        "calibration",
        "The tracer's overhead and bias, with 95% intervals",
        partial(_draw, calibrations),
        height_inches=3.6 * len(calibrations),
        note=note,
    )
