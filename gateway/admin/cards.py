"""Which of a template's formats stand side by side, on its page and in a terminal."""

from typing import NamedTuple

from gateway.admin.views import FormatView, TemplateDetail


class Card(NamedTuple):
    title: str
    format: FormatView


def cards_of(template: TemplateDetail, chosen: str = "") -> list[Card]:
    """The original, and beside it the format that the reader chose, or else the worst, best and live."""
    if not template.formats:
        return []
    others = {
        "Worst so far": template.worst,
        "Best so far": template.best,
        "Rewritten": template.format_named(template.live_format),
    }
    if picked := template.format_named(chosen):
        others = {"Chosen": picked}
    original = template.formats[0]
    shown = {original.id: Card("Original", original)}
    for title, each in others.items():
        if each:
            shown.setdefault(each.id, Card(title, each))
    return list(shown.values())
