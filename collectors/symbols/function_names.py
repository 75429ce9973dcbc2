"""Names the functions in the stalls of a 0.1.0 profile, if it did not save their names."""

from loopprof.collectors.model.profile import Source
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
