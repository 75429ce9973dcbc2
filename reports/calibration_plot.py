"""Plots each tracer's overhead and bias, with their intervals."""

import io

import matplotlib.figure
from matplotlib.axes import Axes

from loopprof.collectors.calibration import Calibration, Figure, Regime


def _figures_of(regime: Regime) -> dict[str, Figure]:
    return {
        "overhead of a call": regime.call_overhead_ns,
        "overhead of a switch": regime.switch_overhead_ns,
        "cost to other processes": regime.bystander_call_ns,
        "empty pairs (A/A)": regime.empty_pairs_ns,
        **{f"bias of {role}": regime.bias_of(role) for role in regime.reference_ns},
    }


def _draw(axes: Axes, calibration: Calibration) -> None:
    for load, regime, shift, colour, marker in [
        ("hot", calibration.hot, -0.15, "#d55e00", "o"),
        ("cold", calibration.cold, 0.15, "#0072b2", "s"),
    ]:
        figures = _figures_of(regime)
        axes.errorbar(
            [figure.value for figure in figures.values()],
            [row + shift for row in range(len(figures))],
            xerr=[figure.margin for figure in figures.values()],
            fmt=marker,
            color=colour,
            capsize=3,
            label=f"{load}: {regime.calls_per_s:,.0f} calls/s",
        )
    axes.set_yticks(range(len(figures)), list(figures))
    axes.invert_yaxis()
    axes.axvline(0, color="grey", linewidth=0.8)
    axes.grid(axis="x", alpha=0.3)
    axes.set_xlabel("nanoseconds, with 95% intervals")
    axes.set_title(calibration.tracer + ("" if calibration.conclusive else " (host too noisy)"))
    axes.legend()


def plot_calibrations(calibrations: list[Calibration], image_format: str) -> bytes:
    plot = matplotlib.figure.Figure(figsize=(8, 4.5 * len(calibrations)), layout="constrained")
    for row, calibration in enumerate(calibrations, 1):
        _draw(plot.add_subplot(len(calibrations), 1, row), calibration)
    image = io.BytesIO()
    plot.savefig(image, format=image_format, dpi=120)
    return image.getvalue()
