"""Whether two sets of independent runs differ. Every test and distribution is SciPy's."""

import statistics
import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeVar

from scipy import stats

from loopprof.reports.diff.model import Tests

ALPHA = 0.05
# Shapiro-Wilk needs three, and two runs say next to nothing about spread.
MIN_RUNS = 3

Key = TypeVar("Key", bound=Hashable)
Pair = tuple[Sequence[float], Sequence[float]]


def _shapiro_p(sample: Sequence[float]) -> float | None:
    return float(stats.shapiro(sample).pvalue) if min(sample) < max(sample) else None


def f_test_p(one: Sequence[float], other: Sequence[float]) -> float:
    """Two-sided, for equal variances. Each sample must have some spread."""
    arguments = statistics.variance(one) / statistics.variance(other), len(one) - 1, len(other) - 1
    return float(min(2 * min(stats.f.cdf(*arguments), stats.f.sf(*arguments)), 1))


class _Uncorrected:
    def __init__(self, before: Sequence[float], after: Sequence[float]) -> None:
        self.difference = statistics.mean(after) - statistics.mean(before)
        self.shapiro_p = _shapiro_p(before), _shapiro_p(after)
        have_spread = [len(set(sample)) > 1 for sample in (before, after)]
        self.f_test_p = f_test_p(before, after) if all(have_spread) else None
        self.student = all(p is not None and p >= ALPHA for p in (*self.shapiro_p, self.f_test_p))
        self.mann_whitney_p = 1.0
        if len({*before, *after}) > 1:
            self.mann_whitney_p = float(stats.mannwhitneyu(before, after).pvalue)
        # An exact count has no spread, so any difference in it is real.
        self._t_test = None
        self.t_test_p = 0.0 if self.difference else 1.0
        if any(have_spread):
            self._t_test = stats.ttest_ind(after, before, equal_var=self.student)
            self.t_test_p = float(self._t_test.pvalue)

    def interval(self, confidence: float) -> tuple[float, float]:
        if self._t_test is None:
            return self.difference, self.difference
        low, high = self._t_test.confidence_interval(confidence)
        return float(low), float(high)


def tests_of(family: Mapping[Key, Pair]) -> dict[Key, Tests]:
    """Tests each pair that has enough runs, and corrects for the number of them.

    The correction is Benjamini and Hochberg's. The intervals are widened to match (Benjamini and
    Yekutieli, 2005), so that one leaves out zero just when its difference is significant.
    """
    with warnings.catch_warnings():
        # SciPy warns when one side's runs are all alike, and answers correctly.
        warnings.filterwarnings("ignore", "Precision loss", RuntimeWarning)
        raw = {
            k: _Uncorrected(*pair) for k, pair in family.items() if min(map(len, pair)) >= MIN_RUNS
        }
    if not raw:
        return {}
    t_test_ps = stats.false_discovery_control([each.t_test_p for each in raw.values()])
    rank_ps = stats.false_discovery_control([each.mann_whitney_p for each in raw.values()])
    discoveries = int((t_test_ps < ALPHA).sum())
    confidence = 1 - ALPHA * max(discoveries, 1) / len(raw)
    return {
        key: Tests(
            shapiro_before_p=each.shapiro_p[0],
            shapiro_after_p=each.shapiro_p[1],
            f_test_p=each.f_test_p,
            t_test="student" if each.student else "welch",
            t_test_p=each.t_test_p,
            mann_whitney_p=each.mann_whitney_p,
            corrected_t_test_p=float(t_test_p),
            corrected_mann_whitney_p=float(rank_p),
            interval=each.interval(confidence),
            confidence=confidence,
            significant=bool(t_test_p < ALPHA),
        )
        for (key, each), t_test_p, rank_p in zip(raw.items(), t_test_ps, rank_ps, strict=True)
    }
