"""The tests that a format must pass to replace the original, and to stay."""

from typing import Literal

from audit.stats.bound import Counts, reaches
from audit.stats.ring import Ring
from audit.stats.tally import Tally

MAX_TRIAL_PAIRS = 2000


def trial_odds(attempt: int) -> float:
    """Odds for a template's first, second, ... candidate. Their error chances add up to 5%."""
    return 20.0 * attempt * (attempt + 1)


def judge_trial(tally: Tally, attempt: int, margin: float) -> Literal["adopt", "give_up"] | None:
    """`a` is whether the candidate was right and `b` whether the live answer was. None: keep going."""
    odds = trial_odds(attempt)
    if reaches(tally.lowest(), margin, odds):
        return "adopt"
    neg, zero, pos = tally.highest()
    if reaches(Counts(pos, zero, neg), -margin, odds) or neg + zero + pos >= MAX_TRIAL_PAIRS:
        return "give_up"
    return None


def should_roll_back(ring: Ring) -> bool:
    """`a` is whether the original was right and `b` whether the adopted, live format was."""
    return ring.reaches(0.0)
