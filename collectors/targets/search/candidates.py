"""Groups the processes that a search found into servers, and insists on one."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

import psutil

from loopprof.collectors.errors import LoopprofError

_MOST_LISTED = 10


def ancestors_of(pid: int) -> Iterator[int]:
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        while parent := process.parent():
            yield parent.pid
            process = parent


def name_of(pid: int) -> str:
    try:
        return psutil.Process(pid).name()
    except psutil.Error:
        return ""


def refuse_several(flag: str, candidates: Sequence[str], fix: str) -> NoReturn:
    listed = "; ".join(candidates[:_MOST_LISTED])
    if len(candidates) > _MOST_LISTED:
        listed += f"; and {len(candidates) - _MOST_LISTED} more"
    raise LoopprofError(f"{flag} has {len(candidates)} matches: {listed}. {fix}")


def servers_among(ties: Mapping[int, Collection[Hashable]]) -> list[tuple[int, ...]]:
    """Processes are one server if one descends from the other, or if they have a tie in common.

    Gives the eldest of each server, since tracing those takes in the rest.
    """
    groups: list[tuple[set[Hashable], list[int]]] = []
    for pid, own_ties in ties.items():
        elders = [ancestor for ancestor in ancestors_of(pid) if ancestor in ties]
        shared: set[Hashable] = {*own_ties, ("family", elders[-1] if elders else pid)}
        eldest = [] if elders else [pid]
        for group in [group for group in groups if not shared.isdisjoint(group[0])]:
            groups.remove(group)
            shared |= group[0]
            eldest += group[1]
        groups.append((shared, eldest))
    return sorted(tuple(sorted(eldest)) for _, eldest in groups if eldest)


def _describe(pids: Sequence[int], note: str) -> str:
    facts = [name_of(pids[0])]
    with suppress(psutil.Error):
        facts.append(f"user {psutil.Process(pids[0]).username()}")
    return f"-p {','.join(map(str, pids))} ({', '.join(filter(None, [*facts, note]))})"


def only_server(
    flag: str, servers: Sequence[tuple[int, ...]], notes: Mapping[int, str]
) -> tuple[int, ...]:
    """`notes` has, for a pid, what would help the user to tell it from the others."""
    if len(servers) > 1:
        candidates = [_describe(pids, notes.get(pids[0], "")) for pids in servers]
        refuse_several(flag, candidates, "Give -p the one that you mean, or several.")
    return servers[0]
