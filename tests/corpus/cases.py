"""The whole corpus, by name."""

from corpus.cases_healthy import HEALTHY
from corpus.cases_sick import SICK

CASES = {case.name: case for case in (*SICK, *HEALTHY)}
assert len(CASES) == len(SICK) + len(HEALTHY), "two cases have one name"
