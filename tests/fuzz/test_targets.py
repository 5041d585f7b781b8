"""A quick, seeded pass over each fuzz target, so that the targets keep up with the code."""

import random

import pytest

from tests.fuzz.mutants import TARGETS, load_target, splice

MUTANTS = 100


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_and_their_mutants_keep_the_targets_invariants(name):
    target, rng = load_target(name), random.Random(name)
    for data in [*target.SEEDS, *(splice(rng.choice(target.SEEDS), target, rng) for _ in range(MUTANTS))]:
        target.check(data)
