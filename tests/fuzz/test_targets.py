"""A quick, seeded pass over each fuzz target, so that the targets keep up with the code."""

import importlib
import random
from pathlib import Path

import pytest

TARGETS = sorted(path.stem for path in Path(__file__).with_name("targets").glob("*.py"))
MUTANTS = 100


def mutate(rng, seeds, words):
    data = rng.choice(seeds)
    for _ in range(rng.randint(1, 3)):
        start = rng.randint(0, len(data))
        end = min(len(data), start + rng.choice([0, 1, 8, 64]))
        patch = rng.choice([b"", rng.randbytes(1), rng.choice(words), data[start:end] * 2])
        data = data[:start] + patch + data[end:]
    return data


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_and_their_mutants_keep_the_targets_invariants(name):
    target = importlib.import_module(f"tests.fuzz.targets.{name}")
    assert target.SEEDS
    rng, words = random.Random(name), getattr(target, "WORDS", [b"\n"])
    for data in [*target.SEEDS, *(mutate(rng, target.SEEDS, words) for _ in range(MUTANTS))]:
        target.check(data)
