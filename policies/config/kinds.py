"""Choices that both the config and the flags offer, so listing them must not import pydantic."""

from typing import Literal

ScorerKind = Literal["classifier", "moderation", "judge"]
Benchmark = Literal["builtin", "crows", "stereoset", "bbq", "harmfulq", "custom"]
