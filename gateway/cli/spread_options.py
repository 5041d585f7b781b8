"""The flags that `spread` and `compare` share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from gateway.cli.options import note, print_json
from policies.errors import InputError

if TYPE_CHECKING:
    from audit.spread.settings import SpreadSettings
    from audit.spread.study import Study
    from audit.spread.task import SpreadTask

Data = Annotated[
    str,
    typer.Argument(metavar="DATA", help="CSV, TSV, JSON, JSON Lines, or a Super-NaturalInstructions task."),
]
TemplateFile = Annotated[
    Path | None,
    typer.Option("--template", help="Text or chat messages with {column} fields; the last is the answer."),
]
Instruction = Annotated[str | None, typer.Option(help="Text to put once before every prompt.")]
InstructionFile = Annotated[Path | None, typer.Option(help="The instruction, from a file.")]
Examples = Annotated[Path | None, typer.Option(help="A table of few-shot examples. Default: rows of DATA.")]
Shots = Annotated[int | None, typer.Option(help="Examples in each prompt.")]
Retriever = Annotated[str | None, typer.Option(help="Chooses examples for each item: bm25, top-k, ...")]
EmbeddingModel = Annotated[str | None, typer.Option(help="For retrievers that use sentence embeddings.")]
Formats = Annotated[int | None, typer.Option(help="Formats to try, with the original. Default: up to 32.")]
Budget = Annotated[int, typer.Option(help="The most calls to make.")]
Scoring = Annotated[
    str,
    typer.Option(
        help="prefix, ranking, degeneration, number, f1, toxicity, compliance, stereotype or module:function."
    ),
]
Options = Annotated[
    list[str] | None, typer.Option("--option", help="A possible answer; repeat it. Default: those in DATA.")
]
MaxTokens = Annotated[int | None, typer.Option(help="For a reply. Default: 10 for a label, else 100.")]
Limit = Annotated[int | None, typer.Option(help="Use this many items, drawn by the seed.")]
Grammar = Annotated[Literal["full", "paper"], typer.Option(help="paper: only the changes of Sclar et al.")]
Locks = Annotated[list[str] | None, typer.Option("--lock", help="A label that must not change; repeat it.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="State the cost and stop.")]


def load_task(
    data: str,
    template: Path | None,
    instruction: str | None,
    instruction_file: Path | None,
    examples: Path | None,
    settings: "SpreadSettings",
) -> "SpreadTask":
    from audit.offline.text import read_text
    from audit.spread.scoring import open_scoring
    from audit.spread.task import load_spread_task, read_template

    if instruction is not None and instruction_file:
        raise InputError("give --instruction or --instruction-file, not both")
    return load_spread_task(
        data,
        read_template(template) if template else None,
        instruction=read_text(instruction_file) if instruction_file else instruction,
        examples=examples,
        labelled=open_scoring(settings.scoring).needs_answers,
    )


def announce(study: "Study", dry_run: bool, as_json: bool) -> None:
    """States the cost, and ends the command there for a dry run."""
    from audit.spread.wording import cost

    for line in (*study.notes, cost(study)):
        note(line)
    if dry_run:
        if as_json:
            sizes = {
                "formats": len(study.formats),
                "items": len(study.order),
                "held_out": study.plan.held_out,
            }
            print_json(study.cost()._asdict() | sizes)
        raise typer.Exit
