"""`spreadgate compare`: two models over the same formats."""

from dataclasses import replace
from typing import Annotated

import typer
from rich.console import Console, Group

from audit.spread.settings import DEFAULT_BUDGET, DEFAULT_MARGIN, SpreadSettings
from gateway.cli import options, spread_options
from policies.errors import InputError


def run(
    data: spread_options.Data,
    models: Annotated[list[str], typer.Option("--model", help="A model; give it twice.")],
    template: spread_options.TemplateFile = None,
    base_url: options.BaseUrl = None,
    second_base_url: Annotated[
        str | None, typer.Option(help="The second model's endpoint, or `local`, if not --base-url.")
    ] = None,
    second_api_key_env: Annotated[str | None, typer.Option(help="The second model's key variable.")] = None,
    formats: spread_options.Formats = None,
    budget: spread_options.Budget = DEFAULT_BUDGET,
    margin: Annotated[float, typer.Option(help="The least gap that counts as a lead.")] = DEFAULT_MARGIN,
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
    grammar: spread_options.Grammar = "full",
    locks: spread_options.Locks = None,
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
    """Compare two models over the same formats, and see whether the format decides the winner."""
    from audit.spread.comparison import check_margin, compare_results
    from audit.spread.display import render_comparison
    from audit.spread.run import run_study
    from audit.spread.saving import Setup, save_spread_run
    from audit.spread.study import prepare

    if len(models) != 2:
        raise InputError(f"give --model twice, once for each model; got {len(models)}")
    check_margin(margin)
    first = options.ModelAccess(base_url, api_key_env, api, concurrency, cache_dir, no_cache)
    second = replace(first, api_key_env=second_api_key_env or api_key_env)
    if second_base_url:
        # A key goes only to the endpoint that it was named for.
        url = None if second_base_url == "local" else second_base_url
        second = replace(first, base_url=url, api_key_env=second_api_key_env)
    settings = SpreadSettings(
        formats=formats,
        budget=budget,
        scoring=scoring,
        options=tuple(answers or ()),
        max_tokens=max_tokens,
        shots=shots,
        retriever=retriever,
        embedding_model=embedding_model,
        limit=limit,
        grammar=grammar,
        locked_labels=tuple(locks or ()),
        chat=api == "chat",
        seed=seed,
    )
    task = spread_options.load_task(data, template, instruction, instruction_file, examples, settings)
    urls = (first.base_url, second.base_url)
    study = prepare(task, settings, [url is not None for url in urls])
    spread_options.announce(study, dry_run, as_json)
    total = study.plan.most_evaluations
    with first.open(models[0], total) as one, second.open(models[1], total) as other:
        results = run_study(study, [one, other])

    comparison = compare_results(results[0], results[1], margin)
    for result in results:
        for line in result.notes[len(study.notes) :]:
            options.note(f"{result.model}: {line}")
    if as_json:
        options.print_json(comparison.summary())
    else:
        Console().print(Group(*render_comparison(comparison)))
    if out:
        save_spread_run(out, Setup(task, settings, urls), comparison)
