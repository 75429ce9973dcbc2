"""The options that say how to trace, for every command that does."""

from typing import Annotated

from typer import Option

TracerOption = Annotated[
    str | None, Option(metavar="NAME", help="The tracer to use. `loopprof doctor` lists them.")
]
BudgetOption = Annotated[
    str | None,
    Option(metavar="PERCENT", help="Cost at most this share of the target's CPU, by sampling."),
]
