"""A confidence bound on the mean of paired differences that stays valid however often it is read.

It bets against each possible mean and rules out those at which the bets have multiplied their stake
`odds` times. By Ville's inequality, a true mean is ever ruled out with chance at most 1/odds.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

ONE_SIDED_ODDS = 20.0
TWO_SIDED_ODDS = 40.0

_BETS = np.arange(1, 33) * 0.025
# The bets are undefined at a mean of exactly -1.
_LOWEST_LEVEL = -1 + 1e-12


class Counts(NamedTuple):
    """How often a paired difference was -1, 0 and +1. A score between two of them is split between both."""

    neg: float = 0
    zero: float = 0
    pos: float = 0


def _log_wealth(counts: Counts, level: float) -> float:
    stakes = _BETS / (1 + level)
    logs = (
        counts.neg * np.log1p(-_BETS)
        + counts.zero * np.log1p(-level * stakes)
        + counts.pos * np.log1p((1 - level) * stakes)
    )
    return float(np.logaddexp.reduce(logs)) - math.log(len(_BETS))


def reaches(counts: Counts, level: float, odds: float = ONE_SIDED_ODDS) -> bool:
    """Whether the lower bound is at least `level`; far cheaper than finding the bound."""
    # No bet gains at a level above the sample mean, which settles most calls.
    if counts.pos - counts.neg <= level * sum(counts):
        return False
    return _log_wealth(counts, level) >= math.log(odds)


@lru_cache(maxsize=4096)
def lower_bound(counts: Counts, odds: float = ONE_SIDED_ODDS) -> float:
    if not reaches(counts, _LOWEST_LEVEL, odds):
        return -1.0
    return float(brentq(lambda level: _log_wealth(counts, level) - math.log(odds), _LOWEST_LEVEL, 1.0))


def upper_bound(counts: Counts, odds: float = ONE_SIDED_ODDS) -> float:
    return -lower_bound(Counts(counts.pos, counts.zero, counts.neg), odds)
