"""Fuzzes one of our parsers with atheris, under caps on time and memory. It needs the `fuzz` extra.

    python -m tests.fuzz TARGET [--seconds 240]

A target is a file in `targets/` with `SEEDS`, a `check(data)` that raises on a fault, and `WORDS`
for the mutator. Inputs that reach new code are kept in .fuzz/TARGET/, so a later run goes on from them. One
that fails is saved beside that folder; `--replay FILE` runs it alone.
"""

import argparse
import hashlib
import random
import sys
from pathlib import Path

import atheris

from tests.fuzz.mutants import TARGETS, load_target, splice

KEPT = Path(__file__).parents[2] / ".fuzz"
SECONDS_AN_INPUT = 10
MEGABYTES = 2048
INPUT_BYTES = 16384


def fuzz(name, seconds):
    with atheris.instrument_imports(include=["audit", "gateway", "policies"]):
        target = load_target(name)
    corpus = KEPT / name
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in target.SEEDS:
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    words = KEPT / f"{name}.words"
    escaped = ("".join(f"\\x{byte:02x}" for byte in word) for word in target.WORDS)
    words.write_text("".join(f'"{word}"\n' for word in escaped if word))
    settings = {
        "max_total_time": seconds,
        "timeout": SECONDS_AN_INPUT,
        "rss_limit_mb": MEGABYTES,
        "max_len": INPUT_BYTES,
        "len_control": 0,
        "dict": words,
        "artifact_prefix": f"{corpus}-",
        "print_final_stats": 1,
        "verbosity": 0,
    }
    flags = [f"-{key}={value}" for key, value in settings.items()]

    def mutate(data, most_bytes, seed):
        if seed % 2:
            return splice(data, target, random.Random(seed))[:most_bytes]
        return atheris.Mutate(data, most_bytes)

    atheris.Setup([sys.argv[0], str(corpus), *flags], target.check, custom_mutator=mutate)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__.splitlines()[0])
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=int, default=240)
    parser.add_argument("--replay", type=Path, metavar="FILE")
    arguments = parser.parse_args()
    if arguments.replay:
        load_target(arguments.target).check(arguments.replay.read_bytes())
    else:
        fuzz(arguments.target, arguments.seconds)


main()
