"""Searches for the highest and the lowest scoring format on a budget of evaluations.

All formats see the items in one order, so what a format has seen is always a prefix of them.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from math import ceil, log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from audit.stats.search_names import SearchName

# Scores from 0 to 1. NaN is a failed call: it uses budget and says nothing about the format.
Scores = NDArray[np.float64]

FINALISTS = 4
BATCH = 20
PRIOR_MISSES = 5


class Pull(NamedTuple):
    """One format on the items from `start` up to `stop`."""

    format: int
    start: int
    stop: int


Evaluate = Callable[[Sequence[Pull]], Sequence[Scores]]


class Extremes(NamedTuple):
    highest: int
    lowest: int


class Arms:
    """What a search knows of each format so far."""

    def __init__(self, formats: int, items: int, evaluate: Evaluate) -> None:
        self.formats = formats
        self.items = items
        self.seen = np.zeros(formats, dtype=np.int64)
        self.answered = np.zeros(formats)
        self.total = np.zeros(formats)
        self._evaluate = evaluate

    def extend(self, formats: Iterable[int], stop: int) -> None:
        """Has each of these formats see the first `stop` items, in one bulk."""
        pulls = [Pull(arm, int(self.seen[arm]), stop) for arm in formats if self.seen[arm] < stop]
        for pull, scores in zip(pulls, self._evaluate(pulls), strict=True):
            known = scores[~np.isnan(scores)]
            self.seen[pull.format] = stop
            self.answered[pull.format] += len(known)
            self.total[pull.format] += known.sum()

    def means(self) -> Scores:
        return self.total / np.maximum(self.answered, 1)

    def ranked(self, formats: Iterable[int], merit: Scores) -> list[int]:
        """Highest first, ties in their first order. A format with no answer has no rank, if two have one."""
        candidates = sorted(formats)
        answered = [arm for arm in candidates if self.answered[arm]]
        return sorted(answered if len(answered) > 1 else candidates, key=lambda arm: -merit[arm])


Search = Callable[[Arms, int, np.random.Generator], Extremes]


def _rounds(formats: int, items: int, first: int) -> Iterator[tuple[int, int]]:
    """For each round of halving, the formats alive and the items that they will have seen."""
    alive, depth = formats, first
    while True:
        yield alive, depth
        if alive <= FINALISTS or depth == items:
            return
        alive, depth = 2 * ceil(alive / 4), min(2 * depth, items)


def halving_cost(formats: int, items: int, first: int) -> int:
    """The evaluations of the whole schedule whose first round has `first` items."""
    cost = before = 0
    for alive, depth in _rounds(formats, items, first):
        cost += alive * (depth - before)
        before = depth
    return cost


def first_round(formats: int, items: int, budget: int) -> int:
    """The most items that halving's first round can have within the budget; 0 if not even one."""
    return bisect_right(range(1, items + 1), budget, key=lambda first: halving_cost(formats, items, first))


def halving(arms: Arms, budget: int, rng: np.random.Generator) -> Extremes:
    """Sequential halving (Karnin, Koren and Somekh, 2013) from both ends: the middle half goes each round."""
    ranking = list(range(arms.formats))
    for alive, depth in _rounds(arms.formats, arms.items, first_round(arms.formats, arms.items, budget)):
        if alive < len(ranking):
            ranking = ranking[: alive // 2] + ranking[-alive // 2 :]
        arms.extend(ranking, depth)
        ranking = arms.ranked(ranking, arms.means())
    return Extremes(ranking[0], ranking[-1])


def naive(arms: Arms, budget: int, rng: np.random.Generator) -> Extremes:
    """Every format on the same number of items."""
    arms.extend(range(arms.formats), min(budget // arms.formats, arms.items))
    ranking = arms.ranked(range(arms.formats), arms.means())
    return Extremes(ranking[0], ranking[-1])


# Given the prior's successes, the direction (1 for highest, -1 for lowest) and the round: each arm's claim.
Priority = Callable[[float, int, int], Scores]


def _two_phases(arms: Arms, budget: int, priority: Priority) -> Extremes:
    """FormatSpread's search (Sclar et al., 2023): half the budget for the highest, half for the lowest."""
    # Small budgets get small batches, or most formats would never be tried.
    batch = max(1, min(BATCH, budget // (2 * arms.formats)))
    # The prior is centred on the original's score, which is paid for like any other.
    arms.extend([0], min(arms.items, max(1, min(5 * BATCH, budget // 20))))
    original = min(float(arms.means()[0]), 0.99)
    prior = max(PRIOR_MISSES * original / (1 - original), 1.1)
    spent, turn = int(arms.seen[0]), 0
    for direction, limit in ((1, budget // 2), (-1, budget)):
        while spent < min(limit, arms.formats * arms.items):
            claims = priority(prior, direction, turn)
            claims[arms.seen == arms.items] = -np.inf
            arm = int(claims.argmax())
            seen = int(arms.seen[arm])
            step = min(batch, arms.items - seen, limit - spent)
            arms.extend([arm], seen + step)
            spent, turn = spent + step, turn + 1
    posterior = (prior + arms.total) / (prior + PRIOR_MISSES + arms.answered)
    ranking = arms.ranked(range(arms.formats), posterior)
    return Extremes(ranking[0], ranking[-1])


def thompson(arms: Arms, budget: int, rng: np.random.Generator) -> Extremes:
    def draw(prior: float, direction: int, turn: int) -> Scores:
        return direction * rng.beta(prior + arms.total, PRIOR_MISSES + arms.answered - arms.total)

    return _two_phases(arms, budget, draw)


def ucb(arms: Arms, budget: int, rng: np.random.Generator) -> Extremes:
    def optimism(prior: float, direction: int, turn: int) -> Scores:
        bonus = 2 * np.sqrt(log(turn + 2) / np.maximum(arms.seen, 1))
        return np.where(arms.seen == 0, np.inf, direction * arms.means() + bonus)

    return _two_phases(arms, budget, optimism)


SEARCHES: Mapping[SearchName, Search] = {"halving": halving, "thompson": thompson, "ucb": ucb, "naive": naive}


def replay(name: SearchName, table: Scores, budget: int, rng: np.random.Generator) -> Extremes:
    """Runs a search on results that are already known, formats by items."""
    arms = Arms(
        len(table), table.shape[1], lambda pulls: [table[arm, start:stop] for arm, start, stop in pulls]
    )
    return SEARCHES[name](arms, budget, rng)


def shortfall(table: Scores, found: Extremes) -> float:
    """How much of the table's spread the pair misses."""
    means = np.nanmean(table, axis=1)
    return float(np.ptp(means) - (means[found.highest] - means[found.lowest]))
