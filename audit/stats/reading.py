"""A figure as it is shown. Kept apart from the arithmetic, so that showing one needs no numpy."""

import msgspec


class Reading(msgspec.Struct, frozen=True):
    """The mean of `a - b`, its bounds, and what it rests on."""

    lower: float
    estimate: float
    upper: float
    observations: int
    # The shares of observations in which each side was true.
    rate_a: float
    rate_b: float
    firing: bool = False
