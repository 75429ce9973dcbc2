"""Gathers pairs of bursts that differ only in the tracer, close in time and in random order."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import TypeVar

from loopprof.collectors.budget.switching import Gap, Switch, SwitchableTracer
from loopprof.collectors.errors import LoopprofError
from loopprof.collectors.model.profile import Profile, Source
from loopprof.collectors.model.records import Header, Interval
from loopprof.collectors.tracers.interface import Tracer, TraceSpec
from loopprof.lab.bursts import Burst, TimedServer, Workload
from loopprof.lab.estimators import LEAST_SAMPLES

_LEAST_ROUNDS = 10
# An attach waits until about 75 ms after the last detach. That wait must not split a pair.
_SETTLE_S = 0.055
_UNTIL_TOLD_S = 600
_BURSTS_AT_AN_EDGE = 5
_PAIRS_IN_A_SESSION = 24

Kind = TypeVar("Kind")
Twins = tuple[TimedServer, TimedServer]
# Gets the share of the work that is done.
OnProgress = Callable[[float], None]


@dataclass(frozen=True)
class Pair:
    treated: list[Burst]
    control: list[Burst]


@dataclass(frozen=True)
class Reading:
    """What the tracer made of exactly the treated bursts of these pairs."""

    pairs: list[Pair]
    source: Source

    @property
    def bursts(self) -> list[Burst]:
        return [burst for pair in self.pairs for burst in pair.treated]


@dataclass
class Evidence:
    """All that was seen under one workload."""

    # The traced server against itself detached, or against its twin.
    traced: list[Pair] = field(default_factory=list)
    # The twin, with the tracer attached to the other server and without.
    bystander: list[Pair] = field(default_factory=list)
    empty: list[Pair] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    # Then the controls in `traced` themselves paid what `bystander` measures.
    against_twin: bool = False


def in_random_order(treated: TimedServer, control: TimedServer, workload: Workload) -> Pair:
    if random.random() < 0.5:
        return Pair(treated=[treated.burst(workload)], control=[control.burst(workload)])
    return Pair(control=[control.burst(workload)], treated=[treated.burst(workload)])


def _rounds(least: int, duration_s: float, on_progress: OnProgress) -> Iterator[int]:
    start_s = time.monotonic()
    for number in count():
        done = min(number / least, (time.monotonic() - start_s) / duration_s)
        if done >= 1:
            return
        yield number
        on_progress(min((number + 1) / least, (time.monotonic() - start_s) / duration_s, 1))


class Windows:
    """Attaches one running tracer for the length of a block."""

    def __init__(self, switch: Switch) -> None:
        self._switch = switch
        self._events = switch.events()
        self._header = self._next(Header)
        self._next(Interval)
        self._detached_at_s = time.monotonic()

    def settle(self) -> None:
        time.sleep(max(self._detached_at_s + _SETTLE_S - time.monotonic(), 0))

    @contextmanager
    def attached(self) -> Iterator[Source]:
        """The Source is filled as the block ends."""
        source = Source(self._header)
        self._switch.ask_for_window(0, _UNTIL_TOLD_S * 10**9)
        self._next(Gap)
        yield source
        self._switch.end_window()
        source.add(self._next(Interval))
        self._detached_at_s = time.monotonic()

    def _next(self, kind: type[Kind]) -> Kind:
        for event in self._events:
            if isinstance(event, kind):
                return event
        raise LoopprofError("the tracer was stopped during calibration. Run it again.")


@contextmanager
def windows_on(tracer: SwitchableTracer, pid: int) -> Iterator[Windows]:
    with closing(Switch(tracer, TraceSpec((pid,), stacks=False))) as switch:
        yield Windows(switch)


@contextmanager
def session_on(tracer: Tracer, pid: int) -> Iterator[Source]:
    """Runs any tracer for the length of a block. The Source is filled as the block ends."""
    profile = Profile()
    with closing(
        tracer.start(TraceSpec((pid,), interval_s=_UNTIL_TOLD_S, stacks=False))
    ) as session:
        records = session.records()
        profile.add(next(records))
        yield profile.sources[0]
        session.stop()
        for record in records:
            profile.add(record)


def _window_trial(windows: Windows, twins: Twins, workload: Workload, evidence: Evidence) -> None:
    server, twin = twins
    windows.settle()
    evidence.empty.append(in_random_order(server, server, workload))
    # The twin's bursts go outside, so that the server's two are next to each other.
    if random.random() < 0.5:
        with windows.attached() as source:
            beside, traced = twin.burst(workload), server.burst(workload)
        untraced, alone = server.burst(workload), twin.burst(workload)
    else:
        alone, untraced = twin.burst(workload), server.burst(workload)
        with windows.attached() as source:
            traced, beside = server.burst(workload), twin.burst(workload)
    evidence.traced.append(Pair([traced], [untraced]))
    evidence.bystander.append(Pair([beside], [alone]))
    evidence.readings.append(Reading(evidence.traced[-1:], source))


def by_windows(
    tracer: SwitchableTracer,
    twins: Twins,
    workloads: Sequence[Workload],
    duration_s: float,
    on_progress: OnProgress,
) -> dict[Workload, Evidence]:
    evidence = {workload: Evidence() for workload in workloads}
    with windows_on(tracer, twins[0].pid) as windows:
        for _ in _rounds(_LEAST_ROUNDS, duration_s, on_progress):
            for workload in workloads:
                _window_trial(windows, twins, workload, evidence[workload])
    return evidence


def _edge_bursts(twin: TimedServer, workloads: Sequence[Workload]) -> dict[Workload, list[Burst]]:
    return {each: [twin.burst(each) for _ in range(_BURSTS_AT_AN_EDGE)] for each in workloads}


def by_twin(
    tracer: Tracer,
    twins: Twins,
    workloads: Sequence[Workload],
    duration_s: float,
    on_progress: OnProgress,
) -> dict[Workload, Evidence]:
    """For a tracer that takes seconds to start. Its totals cover one workload in each session."""
    evidence = {workload: Evidence(against_twin=True) for workload in workloads}
    for number in _rounds(LEAST_SAMPLES * len(workloads), duration_s, on_progress):
        turn, index = divmod(number, len(workloads))
        workload, own = workloads[index], evidence[workloads[index]]
        # They take turns, so that no difference between the two passes for the tracer's.
        server, twin = twins[::-1] if turn % 2 else twins
        own.empty += (in_random_order(server, twin, workload) for _ in range(_PAIRS_IN_A_SESSION))
        before = _edge_bursts(twin, workloads[::-1])
        with session_on(tracer, server.pid) as source:
            after = _edge_bursts(twin, workloads)
            pairs = [in_random_order(server, twin, workload) for _ in range(_PAIRS_IN_A_SESSION)]
        for each in workloads:
            evidence[each].bystander.append(Pair(after[each], before[each]))
        own.traced += pairs
        own.readings.append(Reading(pairs, source))
    return evidence
