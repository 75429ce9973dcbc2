"""The names of the functions in stalls: saved by `record`, and otherwise looked up by `report`."""

from loopprof.collectors.model.lines import line_of
from loopprof.collectors.model.profile import Source
from loopprof.collectors.model.records import Functions
from loopprof.collectors.symbols.elf import name_functions


def add_function_names(sources: list[Source]) -> None:
    """Looks up those that are not known, in one pass since hosts tend to run the same programs."""
    found = name_functions(
        stall
        for source in sources
        for stall in source.stalls.worst_first()
        if any(frame not in source.functions for frame in stall.stack)
    )
    for source in sources:
        source.functions = found | source.functions


def function_names_line(source: Source) -> bytes:
    """The record that lets a profile keep its names on another host. Empty if there are none."""
    add_function_names([source])
    names = list(source.functions.items())
    return line_of(Functions(names)) if names else b""
