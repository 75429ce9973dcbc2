"""Samples of stacks, and their sum in bounded memory."""

import random
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import groupby
from typing import Annotated

from msgspec import Meta, Struct

from loopprof.collectors.model.stacks import Id
from loopprof.collectors.model.sums import Count

# With so many, a function's share is right to a third of a point.
MAX_TALLIES = 40_000


class Doing(IntEnum):
    RUNNING = 0
    # In the kernel, on the way into a call or out of one.
    CROSSING = 1
    # A serving loop's thread, asleep outside its wait.
    BLOCKED = 2
    # A thread with no known loop, asleep since before the recording.
    HELD = 3


ON_CPU = Doing.RUNNING, Doing.CROSSING


class SampleGroup(Struct, array_like=True, gc=False):
    pid: Count
    tid: Count
    doing: Annotated[int, Meta(ge=0, le=7)]
    # Empty outside a call.
    call: str
    # How much time each sample stands for.
    each_ns: Count
    # In threes: the user stack, the kernel stack and the number of samples.
    tallies: list[Id]


# The doing and the call; the pid and the tid; the user stack and the kernel stack.
SampleKey = tuple[int, str, int, int, int, int]


@dataclass
class Samples:
    # The number of samples, and the time that they stand for.
    tallies: dict[SampleKey, tuple[int, int]] = field(default_factory=dict)

    def add(self, group: SampleGroup, call: str) -> None:
        tallies, numbers = self.tallies, iter(group.tallies)
        doing, pid, tid, each_ns = group.doing, group.pid, group.tid, group.each_ns
        for user, kernel, more in zip(numbers, numbers, numbers, strict=False):
            key = doing, call, pid, tid, user, kernel
            count, ns = tallies.get(key, (0, 0))
            tallies[key] = count + more, ns + more * each_ns
        while len(self.tallies) > MAX_TALLIES:
            self._thin()

    def _thin(self) -> None:
        """Of two rare stacks, one is drawn by its weight to stand for both. That favours none."""
        chance, tallies = random.Random(len(self.tallies)), self.tallies
        rarest = sorted(tallies, key=lambda key: tallies[key][1])[: 3 * len(tallies) // 4]
        for _, keys in groupby(sorted(rarest, key=lambda key: key[:2]), key=lambda key: key[:2]):
            for one, other in zip(keys, keys, strict=False):
                (count, ns), (other_count, other_ns) = tallies.pop(one), tallies.pop(other)
                drawn = one if chance.random() * (ns + other_ns) < ns else other
                tallies[drawn] = count + other_count, ns + other_ns
