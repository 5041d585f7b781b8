"""Finds the targets, and makes mutants that byte-level fuzzing seldom reaches."""

import importlib
from pathlib import Path

TARGETS = sorted(path.stem for path in Path(__file__).with_name("targets").glob("*.py"))


def load_target(name):
    return importlib.import_module(f"tests.fuzz.targets.{name}")


def splice(data, target, rng):
    """Puts in words and whole lines of the seeds, as faults of structure need several right bytes at once."""
    for _ in range(rng.randint(1, 3)):
        if rng.random() < 0.5:
            lines = data.split(b"\n")
            start = rng.randint(0, len(lines))
            lines[start : start + rng.randint(0, 1)] = [rng.choice(rng.choice(target.SEEDS).split(b"\n"))]
            data = b"\n".join(lines)
        else:
            start = rng.randint(0, len(data))
            end = start + rng.choice([0, 1, 8, 64])
            patch = rng.choice([b"", rng.randbytes(1), rng.choice(target.WORDS), data[start:end] * 2])
            data = data[:start] + patch + data[end:]
    return data
