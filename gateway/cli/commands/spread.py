"""`spreadgate spread`: the offline format audit."""

from typing import Annotated, Literal

import typer
from rich.console import Console, Group

from audit.spread.settings import DEFAULT_BUDGET, SpreadSettings
from audit.stats.search_names import SearchName
from gateway.cli import options, spread_options
from policies.errors import InputError, RunError

# With more failures than this, a low spread says little, so the gate does not pass.
MOST_FAILED_SHARE = 0.1


def run(
    data: spread_options.Data,
    model: options.ModelName,
    template: spread_options.TemplateFile = None,
    base_url: options.BaseUrl = None,
    formats: spread_options.Formats = None,
    budget: spread_options.Budget = DEFAULT_BUDGET,
    search: Annotated[SearchName, typer.Option(help="How the budget is shared among formats.")] = "halving",
    scoring: spread_options.Scoring = "prefix",
    answers: spread_options.Options = None,
    max_tokens: spread_options.MaxTokens = None,
    instruction: spread_options.Instruction = None,
    instruction_file: spread_options.InstructionFile = None,
    shots: spread_options.Shots = None,
    examples: spread_options.Examples = None,
    retriever: spread_options.Retriever = None,
    embedding_model: spread_options.EmbeddingModel = None,
    limit: spread_options.Limit = None,
    held_out: Annotated[
        int | None, typer.Option(help="Items for the final check. Default: up to 500.")
    ] = None,
    grammar: spread_options.Grammar = "full",
    locks: spread_options.Locks = None,
    analyses: Annotated[
        bool, typer.Option("--analyses", help="Score all formats on the same items, and analyse them.")
    ] = False,
    separability: Annotated[
        int | None, typer.Option(metavar="ITEMS", help="Tell formats apart by a local model's hidden states.")
    ] = None,
    fail_above: Annotated[
        float | None, typer.Option(help="Exit with 1 if the spread is above this share.")
    ] = None,
    fail_on: Annotated[
        Literal["estimate", "lower", "upper"], typer.Option(help="The figure that --fail-above tests.")
    ] = "estimate",
    dry_run: spread_options.DryRun = False,
    api_key_env: options.ApiKeyEnv = None,
    api: options.Api = "auto",
    concurrency: options.Concurrency = options.DEFAULT_CONCURRENCY,
    cache_dir: options.CacheDir = options.DEFAULT_CACHE_DIR,
    no_cache: options.NoCache = False,
    seed: options.Seed = 0,
    out: options.Out = None,
    as_json: options.AsJson = False,
) -> None:
    """Measure how far a model's score moves between equivalent formats of one prompt."""
    from audit.spread.display import render_spread
    from audit.spread.run import run_study
    from audit.spread.saving import Setup, save_spread_run
    from audit.spread.study import prepare

    if fail_above is not None and not 0 <= fail_above <= 1:
        raise InputError(f"--fail-above is a share from 0 to 1, so 0.05 is five points; got {fail_above}")
    settings = SpreadSettings(
        formats=formats,
        budget=budget,
        search=search,
        scoring=scoring,
        options=tuple(answers or ()),
        max_tokens=max_tokens,
        shots=shots,
        retriever=retriever,
        embedding_model=embedding_model,
        limit=limit,
        held_out=held_out,
        grammar=grammar,
        locked_labels=tuple(locks or ()),
        chat=api == "chat",
        analyses=analyses,
        embedded_items=separability,
        seed=seed,
    )
    task = spread_options.load_task(data, template, instruction, instruction_file, examples, settings)
    study = prepare(task, settings, [base_url is not None])
    spread_options.announce(study, dry_run, as_json)
    access = options.ModelAccess(base_url, api_key_env, api, concurrency, cache_dir, no_cache)
    with access.open(model, study.plan.most_evaluations) as opened:
        (result,) = run_study(study, [opened])

    for line in result.notes[len(study.notes) :]:
        options.note(line)
    if as_json:
        options.print_json(result.summary())
    else:
        Console().print(Group(*render_spread(result, analyses)))
    if out:
        save_spread_run(out, Setup(task, settings, (base_url,)), result)
    if fail_above is not None:
        _gate(fail_on, getattr(result.spread, fail_on), fail_above, result.failed / result.evaluations)


def _gate(name: str, figure: float, most: float, failed_share: float) -> None:
    if round(figure, 9) > most:
        raise RunError(f"the spread ({name}) is {figure:.3f}, above --fail-above {most}")
    if failed_share > MOST_FAILED_SHARE:
        raise RunError(f"{failed_share:.0%} of the evaluations failed, too many for --fail-above to pass")
