"""`spreadgate eval`: in-context learning, with retrievers side by side."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gateway.cli import options
from policies.errors import InputError


def _flag(name: str, text: str) -> Any:
    return typer.Option(f"--{name}", help=text, show_default=False)


def run(
    data: Annotated[
        Path, typer.Argument(help="The queries and their answers: CSV, TSV, JSON or JSON Lines.")
    ],
    model: options.ModelName,
    task: Annotated[Path | None, _flag("task", "A YAML file of settings. Flags replace its values.")] = None,
    template: Annotated[
        Path | None, _flag("template", "Text with {column} fields; the last is the answer.")
    ] = None,
    examples: Annotated[Path | None, _flag("examples", "Where examples come from; else from DATA.")] = None,
    answers: Annotated[
        Path | None, _flag("answers", "One answer a line, when DATA is one input a line.")
    ] = None,
    example_answers: Annotated[Path | None, _flag("example-answers", "The same for --examples.")] = None,
    instruction: Annotated[str | None, _flag("instruction", "Text that goes before the examples.")] = None,
    label: Annotated[list[str] | None, _flag("label", "A label, or VALUE=WORD to reword it. Repeat.")] = None,
    retriever: Annotated[
        list[str] | None,
        _flag(
            "retriever",
            "zero, fix-k, random (default), bm25, top-k, vote-k, fast-vote-k, dpp, mdl, entropy, "
            "local-entropy or ids. Repeat it, or use commas, to compare.",
        ),
    ] = None,
    shots: Annotated[int | None, _flag("shots", "Examples in each prompt (1).")] = None,
    example_rows: Annotated[
        list[str] | None, _flag("example-rows", "The rows of fix-k, as in 0,7,12.")
    ] = None,
    inferencer: Annotated[
        str | None, _flag("inferencer", "generation (default), reasoning, direct, ppl or calibrated.")
    ] = None,
    metric: Annotated[
        list[str] | None,
        _flag("metric", "accuracy (default), numeric, f1, bleu, rouge-1, rouge-2 or rouge-l."),
    ] = None,
    seeds: Annotated[int | None, _flag("seeds", "Seeds to run each random retriever with (1).")] = None,
    orders: Annotated[int | None, _flag("orders", "Orders to run the same examples in (1).")] = None,
    limit: Annotated[int | None, _flag("limit", "Run on this many rows, drawn by the seed.")] = None,
    max_tokens: Annotated[int | None, _flag("max-tokens", "The most tokens of a generation (100).")] = None,
    samples: Annotated[int | None, _flag("samples", "Generations that vote on each answer (1).")] = None,
    temperature: Annotated[float | None, _flag("temperature", "0, or 0.7 with several samples.")] = None,
    chat: Annotated[bool | None, _flag("chat/--no-chat", "Send each prompt as a user message.")] = None,
    embedding_model: Annotated[str | None, _flag("embedding-model", "For retrievers that embed.")] = None,
    embedding_base_url: Annotated[str | None, _flag("embedding-base-url", "Embed at an endpoint.")] = None,
    embedding_api_key_env: Annotated[
        str | None, _flag("embedding-api-key-env", "Its key's variable.")
    ] = None,
    seed: Annotated[int | None, _flag("seed", "Seeds every random choice (0).")] = None,
    base_url: options.BaseUrl = None,
    api_key_env: options.ApiKeyEnv = None,
    api: options.Api = "auto",
    concurrency: options.Concurrency = options.DEFAULT_CONCURRENCY,
    cache_dir: options.CacheDir = options.DEFAULT_CACHE_DIR,
    no_cache: options.NoCache = False,
    out: options.Out = None,
    as_json: options.AsJson = False,
) -> None:
    """Score a model on labelled data, and see how much the choice and order of examples matter."""
    import msgspec

    from audit.icl.data import ParallelText
    from audit.icl.embeddings import Embeddings
    from audit.icl.evaluation import Experiment
    from audit.icl.settings import load_eval_settings
    from audit.offline.runs import write_run
    from audit.offline.text import read_text
    from gateway.cli.eval_output import print_evaluation

    if not (task or template):
        raise InputError("give a --template, or a --task file that holds one")
    if example_answers and not examples:
        raise InputError("--example-answers goes with --examples")
    flags = {
        "template": read_text(template).strip("\n") if template else None,
        "instruction": instruction,
        "labels": dict(map(_label_and_word, label)) if label else None,
        "retrievers": _split(retriever),
        "shots": shots,
        "example_rows": _split(example_rows),
        "inferencer": inferencer,
        "metrics": _split(metric),
        "seeds": seeds,
        "orders": orders,
        "limit": limit,
        "max_tokens": max_tokens,
        "samples": samples,
        "temperature": temperature,
        "chat": chat,
        "embedding_model": embedding_model,
        "embedding_base_url": embedding_base_url,
        "embedding_api_key_env": embedding_api_key_env,
        "seed": seed,
    }
    settings = load_eval_settings(task, **{key: value for key, value in flags.items() if value is not None})
    queries = ParallelText(data, answers) if answers else data
    index = ParallelText(examples, example_answers) if examples and example_answers else examples
    experiment = Experiment(queries, settings, index)
    requests = experiment.most_requests()
    options.note(
        f"Items: {len(experiment.items):,}. Arms: {len(experiment.arms)}. Requests: up to {requests:,}."
    )
    access = options.ModelAccess(base_url, api_key_env, api, concurrency, cache_dir, no_cache)
    with access.open(model, requests) as opened:
        embed = Embeddings(settings, None if no_cache else cache_dir, options.progress_lines("Embedding"))
        result = experiment.run(opened, embed)
    if out:
        sources = {"data": queries, "examples": index, "model": model, **access.as_settings()}
        write_run(out, "eval", sources | settings.for_run_file(), result)
    if as_json:
        options.print_json(msgspec.to_builtins(result.summary()) | {"calls": opened.counts.calls})
    else:
        print_evaluation(result)


def _split(values: list[str] | None) -> list[str] | None:
    return [part.strip().lower() for value in values for part in value.split(",")] if values else None


def _label_and_word(text: str) -> tuple[str, str]:
    label, reworded, word = text.partition("=")
    return label, word if reworded else label
