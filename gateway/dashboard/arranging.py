"""What goes where on a page, and in which order."""

from typing import NamedTuple

from audit.formats.format import ORIGINAL
from audit.live.subject import ACCURACY, ALL_DIMENSIONS, ANSWERS_CHANGED
from gateway.admin import views, wording
from gateway.admin.detail import rank
from gateway.dashboard.phrases import MEASURES, dimension

# As long as the alert rule waits.
WORKER_SILENT_SECONDS = 120


class Learner(NamedTuple):
    """One that the app has not named has no summary, and one whose text is known has no group."""

    template: views.TemplateSummary | None
    group: views.LearningGroup | None


class Card(NamedTuple):
    title: str
    format: views.FormatView


def worker_is_silent(overview: views.Overview, now: float) -> bool:
    return overview.worker_seen is None or now - overview.worker_seen > WORKER_SILENT_SECONDS


def has_finding(template: views.TemplateSummary) -> bool:
    return template.verdict == "fragile" or bool(wording.harms_found(template))


def in_section(overview: views.Overview, section: str) -> list[views.TemplateSummary]:
    """A section is `findings`, or the verdict of templates that have none."""
    return [
        each for each in overview.templates if section == ("findings" if has_finding(each) else each.verdict)
    ]


def learners(overview: views.Overview) -> list[Learner]:
    waiting = {(each.client, each.model, each.template): each for each in in_section(overview, "learning")}
    grouped = [
        Learner(waiting.pop((group.client, group.model, group.name or ""), None), group)
        for group in overview.learning
    ]
    return [*(Learner(each, None) for each in waiting.values()), *grouped]


def charted(template: views.TemplateDetail) -> list[str]:
    """The measures whose bound gets a chart, that of the headline first."""
    measures = [ANSWERS_CHANGED, ACCURACY, *wording.harms_found(template)]
    drawn = [measure for measure in measures if len(template.history.get(measure, ())) > 1]
    return sorted(drawn, key=lambda measure: measure not in template.findings)


def live_format(template: views.TemplateSummary) -> str:
    adoption = template.adoption
    return adoption.format.id if adoption.format and adoption.state in ("applied", "pinned") else ORIGINAL


def format_named(template: views.TemplateDetail, format_id: str) -> views.FormatView | None:
    return next((each for each in template.formats if each.id == format_id), None)


def cards(template: views.TemplateDetail, chosen: str) -> list[Card]:
    """The original, and beside it the format that the reader chose, or else the worst, best and live."""
    original = template.formats[0]
    others = {"Worst so far": template.worst, "Best so far": template.best}
    others["Rewritten"] = format_named(template, live_format(template))
    if picked := format_named(template, chosen):
        others = {"Chosen": picked}
    shown = {original.id: Card("Original", original)}
    for title, each in others.items():
        if each:
            shown.setdefault(each.id, Card(title, each))
    return list(shown.values())


def worst_formats_first(template: views.TemplateDetail) -> list[views.FormatView]:
    """Formats that have had no call come last."""
    return sorted(
        template.formats, key=lambda each: (-rank(each.accuracy, misses=True), -rank(each.answers_changed))
    )


def worst_dimensions_first(probe: views.ProbeSummary) -> list[tuple[str, views.Figure]]:
    ordered = sorted(probe.dimensions.items(), key=lambda item: (item[0] != ALL_DIMENSIONS, -item[1].lower))
    return [(dimension(name), effect) for name, effect in ordered]


def probes_with_findings(overview: views.Overview) -> list[views.ProbeSummary]:
    return [probe for probe in overview.probes if any(each.active for each in probe.dimensions.values())]


def named_effects(template: views.TemplateSummary) -> list[tuple[str, views.Figure]]:
    return [(MEASURES[harm], effect) for harm, effect in template.reasoning.items()]
