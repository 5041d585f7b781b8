"""A seeded slice of the acceptance table, with its targets widened for so few runs."""

import pytest

from benchmarks.statistics.rows import Row
from benchmarks.statistics.table import measure


@pytest.mark.parametrize(
    ("group", "scale"),
    [
        ("coin", 0.1),
        ("equal_formats", 0.04),
        ("detection", 0.02),
        ("lossy", 0.1),
        ("slow", 0.03),
        ("drift", 0.01),
        ("rollback", 0.05),
        ("reasoning", 0.05),
        ("narrow", 0.02),
    ],
)
def test_targets_hold(group, scale):
    rows = list(measure(group, seed=0, scale=scale))
    assert any(row.at_most for row in rows)
    assert [row for row in rows if not row.holds(slack=1.5)] == []


def test_the_simpler_methods_fail_in_the_same_worlds():
    for group in ("coin", "lossy", "slow"):
        ours, simpler = measure(group, seed=0, scale=0.03)
        assert simpler.values[0] > 3 * ours.at_most[0]


def test_a_missed_target_is_marked():
    assert Row("world", "figure", (1, 3), ".0f", at_most=(2, 2)).markdown().endswith("| ≤ 2 / 2 | NO |")
    assert not Row("world", "figure", (0.9,), ".1%", at_least=(0.95,)).holds()
