"""Wording for mistakes in a config. Anything that a user typed may be a secret in the wrong place."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

# Short words with at most a few digits each; a key or a password rarely looks like this.
WORD = r"(?:[A-Za-z]{1,16}\d{0,2}|\d{1,4}[a-z]?)"
PLAIN_NAME = re.compile(rf"(?!sk-){WORD}(?:[-_./ ]{WORD}){{0,5}}")


def shown(name: object) -> str:
    return str(name) if PLAIN_NAME.fullmatch(str(name)) else "<hidden>"


def key_path(steps: Sequence[object]) -> str:
    path = "".join(f"[{step}]" if type(step) is int else f".{shown(step)}" for step in steps)
    return path.removeprefix(".")


def suggestion(wrong: object, known: Iterable[str]) -> str:
    choices = sorted(known)
    nearest = get_close_matches(str(wrong).lower()[:200], choices, n=1, cutoff=0.5)
    return f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(choices)}"
