"""What `loopprof calibrate` says to a person."""

from collections.abc import Callable, Iterator

from loopprof.collectors.calibration import Calibration, Figure, Regime
from loopprof.reports.document import Block, Heading, Paragraph, Table
from loopprof.reports.words import UNKNOWN, count, duration, percent

_METHODS = {
    "windows": "with the tracer attached and detached",
    "twin": "on a traced server and its untraced twin",
}


def _signed(figure: Figure) -> str:
    return f"{round(figure.value):+,} ± {figure.margin:,.0f} ns"


def _share(fraction: float) -> str:
    return f"{percent(fraction)}%"


def _cost(figure: Figure | None, unit: Callable[[float], str] = duration) -> str:
    if figure is None:
        return UNKNOWN
    if figure.covers_zero:
        return f"unresolved, under {unit(figure.value + figure.margin)}"
    return f"{unit(figure.value)} ± {unit(figure.margin)}"


def _cost_cells(regime: Regime) -> dict[str, str]:
    return {
        "calls a second": count(regime.calls_per_s),
        "overhead of a call": _cost(regime.call_overhead_ns),
        "overhead of a context switch": _cost(regime.switch_overhead_ns),
        "cost to a call of any other process": _cost(regime.bystander_call_ns),
        "further bias of an accept that finds nothing": _signed(regime.empty_accept_bias_ns),
        "throughput lost": _cost(regime.throughput_lost, _share),
        "p99 latency added": _cost(regime.p99_added_ns),
        "calls miscounted": f"{count(regime.calls_miscounted)} of {count(regime.calls_made)}",
        "empty pairs (A/A), which should cover 0": _signed(regime.empty_pairs_ns),
    }


def _p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def _role_rows(load: str, regime: Regime) -> Iterator[list[str]]:
    for role, reference_ns in regime.reference_ns.items():
        scatter = [UNKNOWN] * 3
        if precision := regime.precision.get(role):
            bounds = f"{precision.deviation_ratio_low:.2f} to {precision.deviation_ratio_high:.2f}"
            scatter = [
                f"{precision.deviation_ratio:.2f} ({bounds})",
                _p_value(precision.f_test_p),
                _p_value(precision.brown_forsythe_p),
            ]
        yield [duration(reference_ns), _signed(regime.bias_of(role)), *scatter, load, role]


def _one_tracer(calibration: Calibration) -> Iterator[Block]:
    hot, cold, host = calibration.hot, calibration.cold, calibration.host
    yield Heading(f"{calibration.tracer} on {host.name} ({host.cpu or host.arch}, {host.kernel})")
    yield Paragraph(
        f"From {hot.pairs} hot and {cold.pairs} cold pairs of bursts, "
        f"{_METHODS[calibration.method]}. Intervals are 95%."
    )
    if not calibration.conclusive:
        yield Paragraph(
            "Warning: the host is too noisy to conclude. Do not rely on the figures below. "
            "Calibrate when it is quieter, or with a longer -d."
        )
    hot_cells, cold_cells = _cost_cells(hot), _cost_cells(cold)
    yield Table(["hot", "cold", "figure"], [[hot_cells[k], cold_cells[k], k] for k in hot_cells])
    yield Heading(
        f"{calibration.tracer} against the server's own timing, on calls that did not sleep"
    )
    columns = [
        "untraced",
        "bias",
        "deviation ratio",
        "F-test p",
        "Brown-Forsythe p",
        "load",
        "role",
    ]
    yield Table(columns, [*_role_rows("hot", hot), *_role_rows("cold", cold)], word_columns=2)


def lay_out_calibrations(calibrations: list[Calibration]) -> list[Block]:
    return [
        *(block for calibration in calibrations for block in _one_tracer(calibration)),
        Paragraph(
            "Bias is the tracer's reading less the untraced time. The deviation ratio is the "
            "tracer's scatter over the server's, and a small p says that the two differ. Durations "
            "are skewed, so trust Brown-Forsythe over the F-test."
        ),
    ]
