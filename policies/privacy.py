"""Blanks secrets and personal details in the examples that a policy keeps.

This finds what has a shape. It does not find names or street addresses.
"""

import re
from collections.abc import Iterable

BLANK = "[redacted]"

# Each pattern can start only where a run of its characters does, or is bounded, so the work is linear.
SHAPES = (
    # Private keys, also one that is cut short.
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]{0,30}PRIVATE KEY-----|\Z)",
    # The user and password of a URL.
    r"(?<=://)[^\s/@]{1,256}(?=@)",
    # What follows a word such as `password:` or `Bearer`.
    r"(?i:(?:pass(?:word|wd|phrase)|secret|token|api[ _-]?key)[\"']?[ \t]{0,3}[:=][ \t]{0,3})"
    r"(?P<secret>\"[^\"\n]{1,256}\"|'[^'\n]{1,256}'|\S+)",
    r"\b(?:Bearer|Basic) (?P<secret>(?![A-Za-z][a-z]*\b)[\w.~+/=-]{8,})",
    # E-mail addresses.
    r"(?<![\w.+%'-])[\w.+%'-]++@[\w-]++(?:\.[\w-]++)+",
    # Keys with a known start, and long runs that mix letters and digits.
    r"(?<![\w-])(?:sk-|[spr]k_|gh[pousr]_|github_pat_|hf_|xox[a-z]-|AKIA|ASIA|AIza|eyJ)[\w.-]{12,}",
    r"(?a)(?<![\w+-])(?=[\w+-]*\d)(?=[\w+-]*[A-Za-z])[\w+-]{24,}={0,2}",
    # Bank accounts (IBAN), then IPv4 and IPv6 addresses.
    r"\b[A-Z]{2}\d{2}(?: ?[A-Z\d]{4}){2,7}(?: ?[A-Z\d]{1,3})?\b",
    r"(?<![\d.])(?:\d{1,3}\.){3}\d{1,3}(?!\.?\d)",
    r"(?i)(?<![\w:])(?:[\da-f]{1,4}(?::[\da-f]{1,4}){7}|(?:[\da-f]{1,4}:){1,6}(?::[\da-f]{1,4}){1,6})(?![\w:])",
    # Seven digits or more, but for a date: phones, cards, identity numbers.
    r"(?<![\d-])(?!\d{4}-\d\d-\d\d(?!-?\d))[+(]{0,2}\d(?:[ \xa0.()-]{0,2}\d){6,}",
    r"\d{7,}",
)
BUILT_IN = tuple(map(re.compile, SHAPES))


def redact(text: str, extra_patterns: Iterable[str] = ()) -> str:
    """All patterns read the original text, so that one blank cannot hide a match from another."""
    spans = [
        match.span("secret" if "secret" in pattern.groupindex else 0)
        for pattern in BUILT_IN
        for match in pattern.finditer(text)
    ]
    spans += [match.span() for pattern in extra_patterns for match in re.finditer(pattern, text) if match[0]]
    pieces: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if start > position or not pieces:
            pieces += [text[position:start], BLANK]
        position = max(position, end)
    return "".join([*pieces, text[position:]])
