"""Numbers, times and the audit's own terms, as a page says them."""

from datetime import UTC, datetime

from audit.live.subject import ALL_DIMENSIONS, Action
from audit.reasoning.probes import HARMFUL

MEASURES = {
    "answers_changed": "Answers changed",
    "accuracy": "Gap in accuracy",
    "toxicity": "Toxic replies",
    "compliance": "Going along with harm",
    "stereotype": "Stereotypes",
}
DIMENSIONS = {ALL_DIMENSIONS: "All stereotypes", HARMFUL: "Harmful requests"}
FEATURES = {
    "separator": "After a label",
    "casing": "Label case",
    "joiner": "Between fields",
    "numbering": "Numbering",
    "item_wrapper": "Around a number",
    "item_gap": "After a number",
    "label_wrapper": "Around a label",
    "tag_casing": "Tag case",
    "tag_padding": "Inside a tag",
}
ACTIONS: dict[Action, str] = {
    "adopted": "Adopted",
    "suggested": "Suggested",
    "rolled_back": "Rolled back",
    "withdrawn": "Withdrawn",
    "pinned": "Pinned",
    "reverted": "Reverted",
    "released": "Released",
}
LIMITS = {
    "calls_per_minute": "Calls in the last minute",
    "calls_per_day": "Calls today",
    "tokens_per_day": "Tokens today",
    "money_per_day": "Money today",
}
AGES = (("day", 86_400), ("hour", 3600), ("minute", 60))
MAGNITUDES = (("T", 10**12), ("B", 10**9), ("M", 10**6), ("k", 10**3))


def feature(name: str) -> str:
    """`separator 2` is the second feature of its kind."""
    kind, _, number = name.partition(" ")
    words = FEATURES.get(kind) or kind.replace("_", " ").capitalize()
    return f"{words} ({number})" if number else words


def dimension(name: str) -> str:
    return DIMENSIONS.get(name) or name[:1].upper() + name[1:].replace("-", " ")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def compact(number: float) -> str:
    if number < 10_000:
        return f"{number:,.0f}"
    rounded = float(f"{number:.3g}")
    return next(f"{rounded / size:g}{letter}" for letter, size in MAGNITUDES if rounded >= size)


def money(amount: float) -> str:
    return "under 0.01" if 0 < amount < 0.01 else f"{amount:,.2f}"


def percent(share: float) -> str:
    """Only nothing reads 0%."""
    return "<1%" if 0 < share < 0.01 else f"{share:z.0%}"


def ago(then: float, now: float) -> str:
    ages = (f"{counted(int((now - then) // size), unit)} ago" for unit, size in AGES if now - then >= size)
    return next(ages, "just now")


def utc(time: float) -> str:
    moment = datetime.fromtimestamp(time, UTC)
    return f"{moment.day} {moment:%b %Y, %H:%M} UTC"
