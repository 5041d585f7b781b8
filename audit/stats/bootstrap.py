"""A bootstrap interval for a mean that stays honest with few items, or with items that all agree."""

from collections.abc import Sequence

import msgspec
import numpy as np

_DRAWS = 10_000
_TAIL = 0.025


class Interval(msgspec.Struct, frozen=True):
    estimate: float
    lower: float
    upper: float


def mean_interval(values: Sequence[float], lowest: float, highest: float) -> Interval:
    """A 95% Bayesian bootstrap over values that lie from `lowest` to `highest`; the same every time.

    Each bound adds one unseen item at its own end of the range. For values of 0 and 1 that gives the
    Clopper-Pearson interval, where plain resampling gives no width at all to a sample without a 1.
    """
    distinct, counts = np.unique(values, return_counts=True)
    rng = np.random.default_rng(0)
    unseen = rng.exponential(size=_DRAWS)
    weights, sums = unseen.copy(), np.zeros(_DRAWS)
    for value, count in zip(distinct, counts, strict=True):
        weight = rng.gamma(count, size=_DRAWS)
        weights += weight
        sums += weight * value
    lower = np.quantile((sums + unseen * lowest) / weights, _TAIL)
    upper = np.quantile((sums + unseen * highest) / weights, 1 - _TAIL)
    return Interval(float(np.mean(values)), float(lower), float(upper))
