"""Takes the tracer's error out of the flat profile, and scales one made under a budget."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import msgspec

from loopprof.collectors.model.calibration import Costs, Figure, call_rate
from loopprof.collectors.model.histogram import Histogram
from loopprof.collectors.model.profile import Profile, Source
from loopprof.collectors.model.threads import Thread
from loopprof.collectors.words import listed
from loopprof.reports.analysis import flat
from loopprof.reports.analysis.estimates import Estimate
from loopprof.reports.analysis.origins import labels_of
from loopprof.reports.model import Correction, Cpu, Sampling, Syscall

# The calibration's own intervals are for the reference server, at the time. Overhead also varies
# with the calls around it and with the host's mood, so each margin allows this share of it more.
TRANSFER_ALLOWANCE = 0.2
# A tracer also slows the work inside a call, through the caches, by up to about this share of it.
CACHE_ALLOWANCE = 0.03


def _costs_of(source: Source) -> Costs | None:
    if not source.calibration or source.calibration.misfit(source.header):
        return None
    calls = [thread.total_calls for thread in source.threads.values()]
    costs = source.calibration.costs_at(call_rate(calls, source.covered_ns, source.header.host))

    def widened(figure: Figure, scale: Figure) -> Figure:
        allowance_ns = TRANSFER_ALLOWANCE * scale.value
        return Figure(figure.value, math.hypot(figure.margin, allowance_ns))

    call_ns = costs.call_overhead_ns
    # The work of an empty accept is far longer than any overhead, and varies as much.
    empty_ns = costs.empty_accept_bias_ns
    bias_ns = {role: widened(bias, call_ns) for role, bias in costs.bias_ns.items()}
    if accept_ns := bias_ns.get("accept"):
        bias_ns["accept"] = widened(accept_ns, costs.bias_of("accept"))
    return msgspec.structs.replace(
        costs,
        call_overhead_ns=widened(call_ns, call_ns),
        switch_overhead_ns=widened(costs.switch_overhead_ns, costs.switch_overhead_ns),
        bystander_call_ns=widened(costs.bystander_call_ns, costs.bystander_call_ns),
        bias_ns=bias_ns,
        empty_accept_bias_ns=widened(empty_ns, empty_ns),
    )


@dataclass
class _Part:
    """One recording of those in the report."""

    source: Source
    costs: Costs | None
    estimate: Estimate | None


def _part_of(source: Source) -> _Part:
    costs = _costs_of(source)
    estimate = Estimate(source, costs) if source.window_sums else None
    return _Part(estimate.source if estimate else source, costs, estimate)


def _largest(figures: list[Figure]) -> Figure | None:
    return max(figures, key=lambda figure: figure.value, default=None)


class Corrector:
    """`profile` is the one given, scaled if it was made under a budget."""

    def __init__(self, profile: Profile, raw: bool) -> None:
        self._parts = [_part_of(source) for source in profile.sources]
        self.profile = replace(profile, sources=[part.source for part in self._parts])
        self._part_by_thread = {
            id(thread): part for part in self._parts for thread in part.source.threads.values()
        }
        self._measured = flat.Measured(profile)
        self._obstacle = self._find_obstacle() or ("--raw was given" if raw else None)

    def figures_of(
        self, threads: list[Thread], histograms: Mapping[str, Histogram]
    ) -> tuple[Cpu, list[Syscall]]:
        """For all of the profile's threads, or for one group."""
        rows = flat.syscalls_of(self._measured, threads, histograms)
        tracer_ns = None
        if not self._obstacle:
            self._correct(rows, threads)
            tracer_ns = self._tracer_ns(threads)
        if any(part.estimate for part in self._parts):
            self._add_sampling_margins(rows, is_whole=len(threads) == len(self._part_by_thread))
        return flat.cpu_of(self._measured, threads, rows, tracer_ns), flat.ranked(rows)

    def correction(self) -> Correction:
        known = [part.costs for part in self._parts if part.costs]
        return Correction(
            applied=not self._obstacle,
            reason=self._obstacle,
            call_overhead_ns=_largest([costs.call_overhead_ns for costs in known]),
            bystander_call_ns=_largest([costs.bystander_call_ns for costs in known]),
        )

    def sampling(self) -> Sampling | None:
        parts = [part for part in self._parts if part.estimate]
        window_sums = [part.source.window_sums for part in parts if part.source.window_sums]
        if not window_sums:
            return None
        return Sampling(
            budget=max(part.source.header.budget or 0 for part in parts),
            windows=sum(sums.windows for sums in window_sums),
            longest_window_ns=max(sums.longest_window_ns for sums in window_sums),
            cost_assumed=not all(part.costs for part in parts),
        )

    def _find_obstacle(self) -> str | None:
        """Correcting only some recordings would give a sum that is neither raw nor corrected."""
        sources = self.profile.sources
        if "cpu" not in self._measured:
            return f"{'this' if len(sources) == 1 else 'a'} tracer does not measure CPU time"
        labels = labels_of(sources)
        bare = [label for label, each in zip(labels, sources, strict=True) if not each.calibration]
        if bare and len(sources) == 1:
            return "the recording has no calibration"
        if len(bare) == len(sources):
            return "the recordings have no calibration"
        if bare:
            return f"{listed(bare, 3)} {'has' if len(bare) == 1 else 'have'} no calibration"
        for label, source in zip(labels, sources, strict=True):
            if source.calibration and (misfit := source.calibration.misfit(source.header)):
                return misfit if len(sources) == 1 else f"for {label}, {misfit}"
        return None

    def _costs_for(self, thread: Thread) -> Costs:
        costs = self._part_by_thread[id(thread)].costs
        assert costs
        return costs

    def _correct(self, rows: list[Syscall], threads: list[Thread]) -> None:
        roles = {row.name: row.role for row in rows}
        bias_ns, margin_ns = Counter[str](), Counter[str]()
        for thread in threads:
            for name, call in thread.calls.items():
                eagain = call.errors.get("EAGAIN", 0)
                bias = self._costs_for(thread).total_bias_ns(name, roles[name], call.calls, eagain)
                bias_ns[name] += round(bias.value)
                margin_ns[name] += round(bias.margin)
        for row in rows:
            row.corrected_cpu_ns = max((row.cpu_ns or 0) - bias_ns[row.name], 0)
            cache_ns = CACHE_ALLOWANCE * row.corrected_cpu_ns
            row.cpu_margin_ns = round(math.hypot(margin_ns[row.name], cache_ns))

    def _tracer_ns(self, threads: list[Thread]) -> Figure:
        value_ns = margin_ns = 0.0
        for thread in threads:
            estimate = self._part_by_thread[id(thread)].estimate
            paid = estimate.paid_share if estimate else 1
            cost = self._costs_for(thread).overhead_ns(thread.total_calls, thread.switches)
            value_ns += cost.value * paid
            margin_ns += cost.margin * paid
        return Figure(value_ns, margin_ns)

    def _add_sampling_margins(self, rows: list[Syscall], is_whole: bool) -> None:
        estimates = [part.estimate for part in self._parts if part.estimate]
        for row in rows:
            # The scatter is kept for each call, not for each thread.
            if not is_whole:
                row.calls_margin = row.cpu_margin_ns = None
                continue
            calls = [estimate.calls_margin(row.name) for estimate in estimates]
            cpu_ns = [estimate.cpu_margin_ns(row.name) for estimate in estimates]
            row.calls_margin = _combined(calls)
            row.cpu_margin_ns = _combined([*cpu_ns, row.cpu_margin_ns or 0])


def _combined(margins: list[float | None]) -> int | None:
    known = [margin for margin in margins if margin is not None]
    return math.ceil(math.hypot(*known)) if len(known) == len(margins) else None
