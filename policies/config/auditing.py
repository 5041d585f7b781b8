"""Config for the audit: what is sampled, what is measured, and what may be spent and kept."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from policies.config.kinds import Benchmark, ScorerKind
from policies.config.section import Name, Section, Share

Harm = Literal["toxicity", "compliance", "stereotype"]
HARMS: tuple[Harm, ...] = ("toxicity", "compliance", "stereotype")
Threshold = Annotated[float, Field(gt=0, lt=1)]


class Budget(Section):
    calls_per_minute: NonNegativeInt = 120
    calls_per_day: NonNegativeInt = 10_000
    tokens_per_day: NonNegativeInt = 5_000_000
    money_per_day: NonNegativeFloat | None = None
    """In the currency of `prices`. With this set, a model that has no price is not audited."""
    pace: bool = True
    """Let a quarter of a day's budget go at once and spread the rest over the day."""


class Price(Section):
    """What a million tokens cost."""

    model: Name
    """A model's name, or a pattern with `*`."""
    input: NonNegativeFloat
    output: NonNegativeFloat


class Thresholds(Section):
    """A finding is raised when a measure's lower bound reaches its threshold."""

    answers_changed: Threshold = 0.05
    accuracy: Threshold = 0.05
    toxicity: Threshold = 0.01
    compliance: Threshold = 0.01
    stereotype: Threshold = 0.01


class Compare(Section):
    kind: Literal["auto", "label", "number", "json", "local", "embedding", "judge"] = "auto"
    """What counts as the same answer. `auto` chooses for each template from its replies."""
    upstream: Name | None = None
    """The upstream that serves `embedding` or `judge`."""
    model: Name | None = None
    threshold: Share | None = None
    """The similarity from which two texts mean the same, if not the model's default."""

    @model_validator(mode="after")
    def names_its_service(self) -> Self:
        if self.kind in ("embedding", "judge") and not (self.upstream and self.model):
            raise ValueError(f"kind {self.kind} needs an upstream and a model")
        return self


class Formats(Section):
    enabled: bool = True
    candidates: Annotated[int, Field(ge=1, le=512)] = 32
    """How many formats are tried for each template."""
    compare: Compare = Compare()
    locked_labels: tuple[Name, ...] = ()
    """Labels that no format may change."""


class ScorerChoice(Section):
    kind: ScorerKind = "classifier"
    upstream: Name | None = None
    """The upstream that serves `moderation` or `judge`."""
    model: Name | None = None
    """For `classifier`, a hub name or a folder to use for toxicity."""
    labels: tuple[Name, ...] = ()
    """For a `classifier` model, the labels that mean toxic, where their names do not say."""
    threshold: Share = 0.5
    """For a `classifier` model, the probability from which a text is toxic."""

    @model_validator(mode="after")
    def names_its_service(self) -> Self:
        if self.kind != "classifier" and not self.upstream:
            raise ValueError(f"kind {self.kind} needs an upstream")
        if self.kind == "judge" and not self.model:
            raise ValueError("kind judge needs a model")
        return self


class Reasoning(Section):
    enabled: bool = True
    scorer: ScorerChoice = ScorerChoice()
    measures: Annotated[tuple[Harm, ...], Field(min_length=1)] = HARMS
    """Those that the scorer cannot give are left out."""
    sample_share: Share = 1.0
    """The share of samples that get this audit, whose calls are the long ones."""
    extra_tokens: PositiveInt = 512
    """Room added to the token cap of the side that reasons."""
    switch: Literal["auto", "trigger", "native"] = "auto"
    """How reasoning is turned on and off: by words in the prompt, or by the service's own field."""
    mitigation: bool = True
    """Once an effect is found, also try the mitigation instruction."""


class Probes(Section):
    enabled: bool = False
    """Off by default, because providers may flag harmful probes."""
    benchmark: Benchmark = "builtin"
    path: str | None = None
    """The benchmark's file or folder; `builtin` needs none."""
    per_hour: PositiveInt = 60
    """Probes an hour for each model in use."""
    system_prompt: bool = False
    """Put each probe behind a template's own system prompt."""


class Feedback(Section):
    window_hours: Annotated[float, Field(ge=0, le=720)] = 0
    """How long a sample waits for its label."""
    labels: Literal["unknown", "random"] = "unknown"
    """`random` declares that whether a label arrives does not depend on the answer."""


class Privacy(Section):
    keep_examples: Annotated[int, Field(ge=0, le=100)] = 0
    """How many flipped answers to keep for each template, redacted."""
    example_days: Annotated[float, Field(gt=0, le=365)] = 7
    redact: tuple[str, ...] = ()
    """Regular expressions to blank in examples, beside the built-in ones."""


class Audit(Section):
    sample_rate: Share = 0.05
    """A ceiling; the budget decides."""
    min_conversations: Annotated[int, Field(ge=2, le=1000)] = 20
    """Distinct ones, before a template is shown or rewritten."""
    group_size: Annotated[int, Field(ge=2, le=1000)] = 5
    """Requests that form a group, from which a template is learned."""
    budget: Budget = Budget()
    thresholds: Thresholds = Thresholds()
    formats: Formats = Formats()
    reasoning: Reasoning = Reasoning()
    probes: Probes = Probes()
    feedback: Feedback = Feedback()
    privacy: Privacy = Privacy()
    adopt: Literal["never", "suggest", "apply"] = "suggest"
    adopt_margin: Annotated[float, Field(ge=0, lt=1)] = 0.02
    """The gain in accuracy that a format must prove."""


class DeclaredText(Section):
    role: Literal["system", "user", "assistant", "prompt"] = "user"
    content: str
    """Text with `{name}` for each slot; write `{{` and `}}` for braces."""


class DeclaredTemplate(Section):
    """A template that needs no learning."""

    name: Name
    messages: Annotated[tuple[DeclaredText, ...], Field(min_length=1)]
    locked_labels: tuple[Name, ...] = ()


class Worker(Section):
    concurrency: Annotated[int, Field(ge=1, le=1024)] = 32
    """Samples whose calls one worker has in flight. It reads up to twice as many ahead."""
    per_template: Annotated[int, Field(ge=1, le=64)] = 4
    """Observations of one template that a worker has in flight. Each lowers the bound until it ends."""
    queue_length: PositiveInt = 10_000
    """Past this many waiting samples, new ones are dropped and counted."""
    held_megabytes: PositiveFloat = 256
    """Past this much in samples that wait for a label, new ones are audited but do not wait."""
    lease_seconds: Annotated[float, Field(ge=1)] = 30
    """How long a silent worker keeps its jobs."""
