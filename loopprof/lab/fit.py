"""Turns the evidence of the trials into the figures of a calibration."""

import math
import random
import statistics
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import cache

from loopprof.collectors.errors import LoopprofError
from loopprof.collectors.model.calibration import Figure, Precision, Regime
from loopprof.collectors.model.histogram import bucket_bounds_ns, pairs_in
from loopprof.collectors.tracers.syscalls import roles_on
from loopprof.lab.bursts import Burst
from loopprof.lab.estimators import LEAST_SAMPLES, added, as_cost, compare_precision, trimmed_mean
from loopprof.lab.trials import Evidence, Pair, Reading

TIMED_ROLES = ("wait", "control", "accept", "receive", "send", "close")

Measure = Callable[[Burst], float | None]


@cache
def _role_by_call() -> dict[str, str]:
    return roles_on("linux").by_call | {"close": "close"}


def names_in(burst: Burst, roles: Collection[str]) -> list[str]:
    return [name for name in burst.timing if _role_by_call().get(name) in roles]


def mean_of(*roles: str) -> Measure:
    return lambda burst: burst.awake_mean_ns(names_in(burst, roles))


# A wait's time follows the events that it returns, and a slower server gets more at once.
working_call_ns = mean_of(*(role for role in TIMED_ROLES if role != "wait"))
# What a bystander pays is small, and the host's noise grows with the length of the call.
short_call_ns = mean_of("control", "receive")


def _switch_ns(burst: Burst) -> float | None:
    """The CPU outside the calls that stayed awake, for each that slept, less one call's worth.

    Only its difference within a pair has a meaning.
    """
    sleeps = sum(call.slept_ns.count for call in burst.timing.values())
    awake_ns = sum(call.awake_ns.sum for call in burst.timing.values())
    call_ns = short_call_ns(burst)
    return (burst.server.cpu_ns - awake_ns) / sleeps - call_ns if sleeps and call_ns else None


def _log_rate(burst: Burst) -> float:
    return math.log(burst.client.reply_rate)


def _p99_ns(burst: Burst) -> float | None:
    return burst.client.latency.p99_ns if burst.client.latency else None


def _estimate(samples: Sequence[float | None]) -> Figure:
    known = [sample for sample in samples if sample is not None]
    if len(known) < LEAST_SAMPLES:
        raise LoopprofError(
            "too few calls ran undisturbed to be timed. Calibrate when the host is less busy."
        )
    return trimmed_mean(known)


def _median(bursts: list[Burst], measure: Measure) -> float | None:
    known = [value for value in map(measure, bursts) if value is not None]
    return statistics.median(known) if known else None


def _differences(pairs: Sequence[Pair], measure: Measure) -> list[float | None]:
    sides = [(_median(pair.treated, measure), _median(pair.control, measure)) for pair in pairs]
    return [None if a is None or b is None else a - b for a, b in sides]


def difference(pairs: Sequence[Pair], measure: Measure) -> Figure:
    return _estimate(_differences(pairs, measure))


def paid_by_controls(evidence: Evidence, measure: Measure) -> Figure:
    return difference(evidence.bystander, measure) if evidence.against_twin else Figure(0, 0)


def effect(evidence: Evidence, measure: Measure) -> Figure:
    """Of tracing, against a host with no tracer at all."""
    return added(difference(evidence.traced, measure), paid_by_controls(evidence, measure))


def _paid_per_call_ns(evidence: Evidence) -> Figure:
    return as_cost(paid_by_controls(evidence, short_call_ns))


def _call_overhead_ns(evidence: Evidence) -> Figure:
    return added(difference(evidence.traced, working_call_ns), _paid_per_call_ns(evidence))


def awake_readings(reading: Reading, role: str) -> Counter[float]:
    """No tracer tells which calls slept, but the server says how many, and they are the longest."""
    durations = Counter[float]()
    for name in names_in(reading.bursts[-1], [role]):
        left = sum(b.timing[name].awake_ns.count for b in reading.bursts if name in b.timing)
        for bucket, count in sorted(pairs_in(reading.source.measured.histograms.get(name, []))):
            bounds_ns = bucket_bounds_ns(bucket, reading.source.header.histogram_bits)
            durations[sum(bounds_ns) / 2] += min(count, left)
            left -= min(count, left)
    return +durations


def _misreading_ns(reading: Reading, role: str) -> float | None:
    """The tracer's mean less the server's own, for the very same calls."""
    durations = awake_readings(reading, role)
    if not durations:
        return None
    own = [
        burst.timing[name].awake_ns for burst in reading.bursts for name in names_in(burst, [role])
    ]
    own_ns = sum(each.sum for each in own) / sum(each.count for each in own)
    read_ns = sum(ns * count for ns, count in durations.items()) / durations.total()
    return read_ns - own_ns + (reading.bursts[0].server.clock_cost_ns or 0)


def _reading_bias_ns(reading: Reading, role: str) -> float | None:
    """Its two parts rise and fall together with the host's speed, so add them before averaging."""
    slowdowns = [each for each in _differences(reading.pairs, mean_of(role)) if each is not None]
    misreading_ns = _misreading_ns(reading, role)
    if misreading_ns is None or not slowdowns:
        return None
    return misreading_ns + statistics.median(slowdowns)


def bias_ns(evidence: Evidence, role: str) -> Figure:
    against_controls = _estimate([_reading_bias_ns(each, role) for each in evidence.readings])
    return added(against_controls, _paid_per_call_ns(evidence))


def _empty_accept_share(bursts: list[Burst]) -> float:
    calls = sum(
        burst.server.calls.get(name, 0) for burst in bursts for name in names_in(burst, ["accept"])
    )
    return 1 - sum(burst.server.accepted for burst in bursts) / calls


def _empty_accept_bias_ns(reading: Reading) -> float | None:
    """An accept that succeeds is taken to be misread as a receive is. The rest is the others'."""
    accept_ns, receive_ns = _misreading_ns(reading, "accept"), _misreading_ns(reading, "receive")
    share = _empty_accept_share(reading.bursts)
    return (accept_ns - receive_ns) / share if accept_ns and receive_ns and share else None


def reference_ns(evidence: Evidence, role: str) -> float:
    controls = _estimate([_median(pair.control, mean_of(role)) for pair in evidence.traced])
    return controls.value - _paid_per_call_ns(evidence).value


def _draw(durations: Counter[float], count: int) -> list[float]:
    return random.choices(list(durations), list(durations.values()), k=count) if durations else []


def _precision(evidence: Evidence, role: str) -> Precision | None:
    """One call for each burst, since both tests need independent samples."""
    readings, reference = [], []
    for reading in evidence.readings:
        readings += _draw(awake_readings(reading, role), len(reading.bursts))
    for burst in (burst for pair in evidence.traced for burst in pair.control):
        own = Counter[float]()
        for name in names_in(burst, [role]):
            own.update({float(ns): n for ns, n in burst.timing[name].awake_ns.buckets.items()})
        reference += _draw(own, 1)
    return compare_precision(readings, reference)


def _miscounted(reading: Reading) -> int:
    made = sum((Counter(burst.server.calls) for burst in reading.bursts), Counter[str]())
    seen = Counter[str]()
    for thread in reading.source.threads.values():
        seen.update({name: call.calls for name, call in thread.calls.items()})
    return sum(abs(count - seen[name]) for name, count in made.items())


def _throughput_lost(evidence: Evidence) -> Figure:
    change = effect(evidence, _log_rate)
    kept = math.exp(change.value)
    return as_cost(Figure(1 - kept, kept * math.expm1(change.margin)))


def fit_regime(evidence: Evidence, single_events: Evidence, is_saturated: bool) -> Regime:
    """`single_events` is from a load of one request at a time, which shows waits and switches."""
    by_role = {role: single_events if role == "wait" else evidence for role in TIMED_ROLES}
    bursts = [burst for reading in evidence.readings for burst in reading.bursts]
    rates = [sum(b.server.calls.values()) * 1e9 / b.client.duration_ns for b in bursts]
    biases = {role: bias_ns(seen, role) for role, seen in by_role.items()}
    return Regime(
        calls_per_s=statistics.median(rates),
        call_overhead_ns=as_cost(_call_overhead_ns(evidence)),
        switch_overhead_ns=as_cost(effect(single_events, _switch_ns)),
        bystander_call_ns=as_cost(difference(evidence.bystander, short_call_ns)),
        # Most of the other calls are short, as control calls are.
        bias_ns=biases | {"other": biases["control"]},
        empty_accept_bias_ns=_estimate([_empty_accept_bias_ns(each) for each in evidence.readings]),
        empty_accept_share=_empty_accept_share(bursts),
        pairs=len(evidence.traced),
        empty_pairs_ns=difference(evidence.empty, working_call_ns),
        reference_ns={role: reference_ns(seen, role) for role, seen in by_role.items()},
        precision={role: p for role, seen in by_role.items() if (p := _precision(seen, role))},
        calls_made=sum(sum(burst.server.calls.values()) for burst in bursts),
        calls_miscounted=sum(map(_miscounted, evidence.readings)),
        throughput_lost=_throughput_lost(evidence) if is_saturated else None,
        p99_added_ns=as_cost(effect(evidence, _p99_ns)) if is_saturated else None,
    )
