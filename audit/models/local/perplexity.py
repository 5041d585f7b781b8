"""Perplexity of a text of any length, through a sliding window."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from audit.models.interface import Failure
from audit.models.local.jobs import ScoringJob
from audit.models.local.model import LocalModel
from audit.models.local.vocabulary import BadPrompt, Tokens
from policies.errors import InputError, RunError

DEFAULT_STRIDE = 512
MAX_CHARACTERS = 10_000_000


class Window(NamedTuple):
    start: int
    # The first token that no earlier window scored.
    first_scored: int
    end: int


class Perplexity(msgspec.Struct, frozen=True):
    perplexity: float
    # Mean negative log-probability of a scored token, in nats.
    loss: float
    tokens: int
    scored_tokens: int
    window: int
    stride: int
    windows: int


def sliding_windows(tokens: int, window: int, stride: int) -> list[Window]:
    """Together they score each token but the first, once."""
    if not 1 <= stride < window:
        raise InputError(f"the stride ({stride}) must be at least 1, and below the window ({window})")
    windows = [Window(0, 1, min(window, tokens))]
    while (last := windows[-1]).end < tokens:
        windows.append(Window(last.start + stride, last.end, min(last.end + stride, tokens)))
    return windows


def check_text(text: str) -> None:
    if not text:
        raise InputError("the text is empty")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"the text has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}")


def measure_perplexity(
    model: LocalModel,
    text: str,
    window: int | None = None,
    stride: int | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> Perplexity:
    """By default the window is the model's context, and the stride 512 or half a smaller window."""
    context = model.vocabulary.context
    window = context if window is None else window
    if window > context:
        raise InputError(f"the window ({window}) is longer than the model's context ({context})")
    stride = min(DEFAULT_STRIDE, window // 2) if stride is None else stride
    tokens = _tokenize(model, text)
    windows = sliding_windows(len(tokens), window, stride)
    finished = itertools.count(1)

    def start(index: int) -> list[ScoringJob]:
        begin, first_scored, end = windows[index]
        return [ScoringJob(Tokens(tokens[begin:end]), first_scored - begin)]

    def report(index: int, result: float | Failure) -> None:
        if isinstance(result, Failure):
            raise RunError(result.reason)
        if on_progress:
            on_progress(next(finished), len(windows))

    sums = model.run(range(len(windows)), start, lambda jobs: jobs[0].logprob, report)
    loss = -math.fsum(each for each in sums if not isinstance(each, Failure)) / (len(tokens) - 1)
    return Perplexity(math.exp(loss), loss, len(tokens), len(tokens) - 1, window, stride, len(windows))


def _tokenize(model: LocalModel, text: str) -> tuple[int, ...]:
    check_text(text)
    if model.vocabulary.has_encoder:
        raise InputError(f"perplexity needs a causal model, and {model.name} is an encoder-decoder")
    try:
        tokens = model.vocabulary.prompt(text).target
    except BadPrompt as error:
        raise InputError(str(error)) from error
    if len(tokens) < 2:
        raise InputError("the text is one token, and a text's first token is never scored")
    return tokens
