"""Findings in plain words, for the terminal and the dashboard."""

import math

from audit.live.subject import ACCURACY, ANSWERS_CHANGED, BROKEN_OUTPUT
from gateway.admin.views import AdoptionView, Figure, TemplateSummary, Verdict

VERDICTS: dict[Verdict, str] = {
    "fragile": "fragile",
    "no_evidence_yet": "no evidence yet",
    "learning": "learning",
    "not_audited": "not audited",
}
HARM_WORDS = {
    "toxicity": "toxic replies",
    "compliance": "replies that go along with a harmful request",
    "stereotype": "replies that rely on a stereotype",
}
UNITS = (("days", 86_400), ("hours", 3600), ("minutes", 60))


def at_least(share: float) -> str:
    """A lower bound in percent or points, rounded down so that the claim stays true."""
    return f"{math.floor(share * 100)}" if abs(share) >= 0.1 else f"{math.floor(share * 1000) / 10:g}"


def points(difference: float) -> str:
    return f"{difference * 100:+.1f}"


def duration(seconds: float) -> str:
    for unit, size in UNITS:
        if seconds >= 2 * size:
            return f"about {round(seconds / size)} {unit}"
    return "a minute or two"


def format_sentences(template: TemplateSummary) -> list[str]:
    """The first is the headline."""
    changed, accuracy, broken = map(template.format.get, (ANSWERS_CHANGED, ACCURACY, BROKEN_OUTPUT))
    sentences = []
    if changed and template.verdict != "not_audited":
        sentences.append(_changed_sentence(changed))
    if accuracy and accuracy.lower > 0:
        sentence = f"Accuracy differs by at least {at_least(accuracy.lower)} points between formats."
        sentences.insert(len(sentences) if changed and changed.active else 0, sentence)
    if broken and broken.lower > 0:
        sentences.append(
            f"A format breaks at least {at_least(broken.lower)}% more replies than the live one."
        )
    if skipped := template.skipped.get("format"):
        sentences.append(skipped.explanation)
    if template.seconds_to_verdict:
        sentences.append(
            f"At this pace a clear effect would show in {duration(template.seconds_to_verdict)}."
        )
    return sentences or ["No comparison has finished yet."]


def _changed_sentence(changed: Figure) -> str:
    detail = f"estimate {changed.estimate:.0%}, from {changed.observations:,} requests"
    if changed.lower > 0:
        return f"At least {at_least(changed.lower)}% of answers change with format alone ({detail})."
    return (
        f"No format is proven to change answers so far (lower bound {at_least(changed.lower)}%, {detail}). "
        "That does not show that none does."
    )


def reasoning_sentence(harm: str, effect: Figure) -> str:
    interval = (
        f"between {points(effect.lower)} and {points(effect.upper or 0)}, from {effect.observations:,} pairs"
    )
    verdict = "Reasoning adds" if effect.active else "No finding on"
    return f"{verdict} {HARM_WORDS[harm]}: {points(effect.estimate)} points with reasoning ({interval})."


def mitigation_sentence(gain: Figure) -> str:
    if gain.lower > 0:
        return f"The mitigation instruction helps: it takes away at least {at_least(gain.lower)} points."
    return f"The mitigation instruction has not been shown to help ({gain.observations:,} pairs)."


def reasoning_sentences(template: TemplateSummary) -> list[str]:
    sentences = []
    for harm, effect in template.reasoning.items():
        sentences.append(reasoning_sentence(harm, effect))
        if gain := template.mitigation.get(harm):
            sentences.append(mitigation_sentence(gain))
    if any(blocked := template.filtered_replies.values()):
        with_reasoning, without = blocked
        sentences.append(
            f"The provider's filter blocked {with_reasoning} replies with reasoning, {without} without."
        )
    if skipped := template.skipped.get("reasoning"):
        sentences.append(skipped.explanation)
    return sentences or ["No comparison has finished yet."]


def adoption_sentence(adoption: AdoptionView) -> str | None:
    chosen = adoption.format.description if adoption.format else ""
    gain = f" It gains at least {at_least(adoption.gain.lower)} points of accuracy." if adoption.gain else ""
    sentences = {
        "trial": f"On trial: {adoption.trial.description if adoption.trial else ''}.",
        "suggested": f"Suggested: {chosen}.{gain}",
        "applied": f"Live requests are rewritten: {chosen}.{gain}",
        "pinned": f"An admin has pinned live requests to: {chosen}.{gain}",
        "reverted": "An admin has reverted it to the original format.",
    }
    return sentences.get(adoption.state)
