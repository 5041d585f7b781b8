"""The names of the offline searches. The command line lists them without importing numpy."""

from typing import Literal

SearchName = Literal["halving", "thompson", "ucb", "naive"]
