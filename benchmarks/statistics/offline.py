"""Worlds for the offline search: 320 formats, a table of 1,000 items, and 500 more held out."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from scipy.stats import norm

from audit.stats.gap import paired_gap
from audit.stats.plan import plan_run
from audit.stats.search import SEARCHES, replay, shortfall
from benchmarks.statistics.labelled import outcomes
from benchmarks.statistics.rows import Row, runs

FORMATS, ITEMS, HELD_OUT = 320, 1000, 500
BUDGETS = (12_800, 25_600, 51_200)


def search_world(world: str, deviation: float, targets, rng: Generator, scale: float) -> Iterator[Row]:
    # Halving pays for the check on fresh items; the baselines spend the whole budget on searching.
    budgets = dict.fromkeys(SEARCHES, BUDGETS)
    budgets["halving"] = [
        plan_run("halving", FORMATS, ITEMS + HELD_OUT, each).search_budget for each in BUDGETS
    ]
    missed, covered, widths = {name: [] for name in SEARCHES}, [], []
    for _ in runs(200, scale):
        truth = norm.cdf(0.4 + deviation * rng.normal(size=FORMATS))
        table, fresh = np.split(outcomes(truth, ITEMS + HELD_OUT, rng).T.astype(float), [ITEMS], axis=1)
        found = {name: [replay(name, table, budget, rng) for budget in budgets[name]] for name in SEARCHES}
        for name, pairs in found.items():
            missed[name].append([100 * shortfall(table, pair) for pair in pairs])
        best, worst = found["halving"][-1]
        gap = paired_gap(fresh[best], fresh[worst])
        covered.append(gap.lower <= truth[best] - truth[worst] <= gap.upper)
        widths.append(100 * (gap.upper - gap.lower))
    for name, values in missed.items():
        means = tuple(np.mean(values, axis=0))
        yield Row(world, f"shortfall, {name}", means, ".2f", targets if name == "halving" else ())
    if world == "narrow":
        yield Row(world, "interval covers the gap", (np.mean(covered),), ".1%", at_least=(0.95,))
        yield Row(world, "interval width, points", (np.mean(widths),), ".1f", (19.0,))


def narrow(rng: Generator, scale: float) -> Iterator[Row]:
    return search_world("narrow", 0.1, (4.5, 2.0, 0.6), rng, scale)


def wide(rng: Generator, scale: float) -> Iterator[Row]:
    return search_world("wide", 0.2, (3.5, 0.9, 0.2), rng, scale)
