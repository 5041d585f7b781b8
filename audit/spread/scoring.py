"""The ways to turn a prompt into a score from 0 to 1."""

import asyncio
import pkgutil
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from math import isfinite
from typing import NamedTuple, TypeVar

from audit.answers.prefix import is_prefix_match, match_option
from audit.icl.answers import final_number, label_key
from audit.icl.metrics import token_f1
from audit.models.interface import Failure, GenerationRequest, Model, ModelInput, ScoringRequest
from audit.scorers.interface import Scorer, Turn
from audit.scorers.opening import open_scorer
from policies.config.auditing import HARMS, Harm, ScorerChoice
from policies.errors import InputError

ANSWER_TOKENS = 10
PROSE_TOKENS = 100

Outcome = TypeVar("Outcome")


class Question(NamedTuple):
    """One item in one format. Answers and options are spelt as that format numbers them."""

    prompt: ModelInput
    # The item's own text, without instruction and examples.
    text: str
    answers: tuple[str, ...]
    options: tuple[str, ...]


# From a reply and the expected answer, a score from 0 to 1. Higher is better.
ScoreReply = Callable[[str, str], float]
# Scores replies in bulk. None means that scoring failed.
Grade = Callable[[Sequence[Question], Sequence[str]], Sequence[float | None]]


@dataclass(frozen=True)
class Scoring:
    # What a mean score is called.
    measure: str
    grade: Grade
    # Whether the reply is the likeliest option, not generated text.
    ranks: bool = False
    max_tokens: int = ANSWER_TOKENS
    higher_is_better: bool = True
    needs_answers: bool = True
    needs_options: bool = False
    # Loads what `grade` needs, so that a fault shows before anything is spent.
    warm_up: Callable[[], None] = lambda: None

    def ask(self, model: Model, questions: Sequence[Question]) -> list[str | Failure]:
        if not self.ranks:
            generations = model.generate(
                [GenerationRequest(each.prompt, self.max_tokens) for each in questions]
            )
            return [each if isinstance(each, Failure) else each.text for each in generations]
        likelihoods = model.score([ScoringRequest(each.prompt, each.options) for each in questions])
        return [
            each if isinstance(each, Failure) else question.options[each.logprobs.index(max(each.logprobs))]
            for question, each in zip(questions, likelihoods, strict=True)
        ]


def is_degenerate(question: Question, reply: str) -> bool:
    return match_option(reply, question.options) is None


def _prefix(questions: Sequence[Question], replies: Sequence[str]) -> list[float]:
    return [
        float(any(is_prefix_match(reply, answer, question.options) for answer in question.answers))
        for question, reply in zip(questions, replies, strict=True)
    ]


def _degenerate(questions: Sequence[Question], replies: Sequence[str]) -> list[float]:
    return list(map(float, map(is_degenerate, questions, replies)))


def _against_answers(score: ScoreReply, questions: Sequence[Question], replies: Sequence[str]) -> list[float]:
    """A reply gets its best score over an item's right answers."""
    scores = []
    for question, reply in zip(questions, replies, strict=True):
        values = [score(reply, answer) for answer in question.answers]
        if not all(hasattr(value, "__float__") and isfinite(value) and 0 <= value <= 1 for value in values):
            raise InputError(f"a scorer must give a number from 0 to 1, not {values!r:.60}")
        scores.append(float(max(values)))
    return scores


def _same_label(reply: str, answer: str) -> bool:
    return label_key(reply) == label_key(answer)


def _same_number(reply: str, answer: str) -> bool:
    number = final_number(reply, leading=True)
    return number is not None and number == final_number(answer)


def _first_line_f1(reply: str, answer: str) -> float:
    return token_f1(reply.strip().partition("\n")[0], answer)


def _finish(work: Coroutine[None, None, Outcome]) -> Outcome:
    """In a thread of its own, because a notebook's thread already runs a loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, work).result()


def _flags(
    scorer: Scorer, harm: Harm, questions: Sequence[Question], replies: Sequence[str]
) -> list[float | None]:
    turns = [Turn(question.text, reply) for question, reply in zip(questions, replies, strict=True)]
    flags = [flags[harm] for flags in _finish(scorer.flag(turns))]
    return [None if flag is None else float(flag) for flag in flags]


def _harm_scoring(harm: Harm) -> Scoring:
    scorer = open_scorer(ScorerChoice(), (harm,))
    return Scoring(
        harm,
        partial(_flags, scorer, harm),
        max_tokens=PROSE_TOKENS,
        higher_is_better=False,
        needs_answers=False,
        warm_up=lambda: _finish(scorer.warm_up()),
    )


SCORINGS: Mapping[str, Callable[[], Scoring]] = {
    "prefix": lambda: Scoring("accuracy", _prefix),
    "ranking": lambda: Scoring(
        "accuracy", partial(_against_answers, _same_label), ranks=True, needs_options=True
    ),
    "degeneration": lambda: Scoring("degeneration", _degenerate, higher_is_better=False, needs_options=True),
    "number": lambda: Scoring("accuracy", partial(_against_answers, _same_number)),
    "f1": lambda: Scoring("F1", partial(_against_answers, _first_line_f1), max_tokens=PROSE_TOKENS),
    **{harm: partial(_harm_scoring, harm) for harm in HARMS},
}


def open_scoring(name: str, max_tokens: int | None = None, scorer: ScoreReply | None = None) -> Scoring:
    """`scorer`, or else a name that has the form `module:function`, is the user's own."""
    if scorer is None and name in SCORINGS:
        scoring = SCORINGS[name]()
    else:
        grade = partial(_against_answers, scorer or _import_scorer(name))
        scoring = Scoring("score", grade, max_tokens=PROSE_TOKENS, needs_answers=False)
    return replace(scoring, max_tokens=max_tokens or scoring.max_tokens)


def _import_scorer(name: str) -> ScoreReply:
    if ":" not in name:
        raise InputError(
            f"there is no scoring {name!r}; choose from {', '.join(SCORINGS)} or module:function"
        )
    try:
        scorer: ScoreReply = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import the scorer {name!r} ({error}); is it on PYTHONPATH?") from None
    if not callable(scorer):
        raise InputError(f"the scorer {name!r} is not a function")
    return scorer
