"""Findings in a terminal. Users' text is never read as markup, and its control characters get signs."""

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from audit.report.whitespace import visible_pieces
from gateway.admin import wording
from gateway.admin.views import Count, FormatView, Overview, TemplateDetail, TemplateSummary

STYLES = {"fragile": "bold red", "no_evidence_yet": "bold yellow"}
NOTHING_YET = "Nothing has been sampled yet. Point an app at the gateway's /v1 and send it some requests."


def show_overview(console: Console, overview: Overview) -> None:
    if overview.templates:
        console.print(_table(overview.templates))
    else:
        console.print(NOTHING_YET)
    for group in overview.learning:
        name = _plain(group.name or "a new template")
        console.print(Text(f"Learning {name}: {group.conversations} of {group.needed} conversations."))
    for probe in overview.probes:
        found = [name for name, effect in probe.dimensions.items() if effect.active]
        outcome = f"more harm with reasoning in {', '.join(found)}" if found else "no finding so far"
        console.print(Text(_plain(f"Probes ({probe.benchmark}) on {probe.model}: {outcome}.")))
    for pause in overview.paused:
        console.print(Text(f"Paused: {pause.explanation}"))
    used = ", ".join(
        f"{share:.0%} of {limit}" for budget in overview.budgets[:1] for limit, share in budget.used.items()
    )
    console.print(Text(f"Budget used: {used}. Samples waiting: {overview.queue_length:,}.", "dim"))


def show_template(console: Console, template: TemplateDetail) -> None:
    console.print()
    console.print(
        Text.assemble(
            (_plain(template.template), "bold"), f" on {_plain(template.model)}: ", _verdict(template)
        )
    )
    parts: list[RenderableType] = [Text(sentence) for sentence in wording.format_sentences(template)]
    if template.worst and template.worst is not template.formats[0]:
        parts.append(_side_by_side(template.formats[0], template.worst, template.best))
    parts += [Text(sentence) for sentence in wording.reasoning_sentences(template)]
    if sentence := wording.adoption_sentence(template.adoption):
        parts.append(Text(sentence))
    for part in parts:
        console.print(Padding(part, (0, 0, 0, 2), expand=False))


def _table(templates: list[TemplateSummary]) -> Table:
    table = Table(box=None, pad_edge=False)
    for name in ("Template", "Client", "Model", "Verdict"):
        table.add_column(name, overflow="fold")
    for name in ("Samples", "Calls"):
        table.add_column(name, justify="right")
    table.add_column("Findings", ratio=1)
    for each in templates:
        words = [statement.claim for statement in wording.summary(each)]
        names = (Text(_plain(name)) for name in (each.template, each.client, each.model))
        table.add_row(
            *names, _verdict(each), f"{each.samples:,}", f"{each.spend.calls:,}", Text(" ".join(words))
        )
    return table


def _side_by_side(original: FormatView, worst: FormatView, best: FormatView | None) -> Table:
    columns = {"Original": original, "Worst format so far": worst}
    if best and best.id not in (original.id, worst.id):
        columns["Best format so far"] = best
    table = Table()
    for title in columns:
        table.add_column(title, overflow="fold")
    table.add_row(*(_with_signs(each.text) for each in columns.values()), end_section=True)
    table.add_row(*(Text(_record(each), "dim") for each in columns.values()))
    return table


def _record(shown: FormatView) -> str:
    def tell(verb: str, count: Count | None) -> str:
        return f"{verb} {count.hits} of {count.calls} answers" if count else ""

    lines = [shown.description, tell("changed", shown.answers_changed), tell("right in", shown.accuracy)]
    return "\n".join(filter(None, lines))


def _verdict(template: TemplateSummary) -> Text:
    if template.verdict != "fragile" and wording.harms_found(template):
        return Text("harm with reasoning", STYLES["fragile"])
    return Text(wording.VERDICTS[template.verdict], STYLES.get(template.verdict, "dim"))


def _with_signs(text: str) -> Text:
    pieces = visible_pieces(text, keep_lines=True)
    return Text.assemble(*((piece.text, "cyan" if piece.sign else "") for piece in pieces))


def _plain(name: str) -> str:
    return " ".join("".join(piece.text for piece in visible_pieces(word)) for word in name.split(" "))
