import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from audit.stats.plan import plan_run
from audit.stats.search import SEARCHES, Arms, first_round, halving_cost, replay, shortfall
from policies.errors import InputError

searches = pytest.mark.parametrize("name", SEARCHES)


def table_of(accuracies, items, seed=0):
    return (np.random.default_rng(seed).random((len(accuracies), items)) < np.c_[accuracies]).astype(float)


def test_the_first_round_is_the_largest_that_the_budget_pays_for():
    assert first_round(320, 1000, 51_200 - 1000) == 50
    assert halving_cost(320, 1000, 50) == 50_000
    assert first_round(320, 1000, 319) == 0


@searches
def test_a_clear_best_and_worst_are_found(name):
    table = table_of([0.5] * 5 + [0.95] + [0.5] * 5 + [0.05] + [0.5] * 4, 400)
    found = replay(name, table, 2400, np.random.default_rng(0))
    assert found == (5, 11)
    assert shortfall(table, found) == 0


@searches
@pytest.mark.parametrize("score", [0.0, 1.0])
def test_equal_formats_still_give_two(name, score):
    found = replay(name, np.full((6, 30), score), 100, np.random.default_rng(0))
    assert found.highest != found.lowest


@searches
def test_failed_calls_are_not_wrong_answers(name):
    table = table_of([0.6, 0.95, 0.2, 0.6, 0.6], 300)
    table[1, ::2] = np.nan
    table[3] = np.nan
    assert replay(name, table, 1400, np.random.default_rng(0)) == (1, 2)


@given(st.sampled_from(list(SEARCHES)), st.integers(2, 40), st.integers(2, 200), st.integers(1, 1500))
def test_no_search_passes_its_plan_or_asks_twice(name, formats, items, budget):
    try:
        plan = plan_run(name, formats, items, budget)
    except InputError:
        assert budget < 4 * formats + 3
        return
    table, asked = table_of(np.linspace(0, 1, formats), plan.search_items), []

    def evaluate(pulls):
        asked.extend((arm, item) for arm, start, stop in pulls for item in range(start, stop))
        return [table[arm, start:stop] for arm, start, stop in pulls]

    found = SEARCHES[name](
        Arms(formats, plan.search_items, evaluate), plan.search_budget, np.random.default_rng(0)
    )
    assert found.highest != found.lowest
    assert len(asked) == len(set(asked)) == plan.search_budget
    assert len(asked) + plan.held_out * (formats if plan.exhaustive else min(3, formats)) <= budget


@pytest.mark.parametrize(
    ("items", "budget", "held_out"), [(1500, 51_200, 500), (40, 4000, 20), (1000, 400, 50), (2, 100, 1)]
)
def test_little_data_or_budget_gets_fewer_held_out_items(items, budget, held_out):
    assert plan_run("halving", 16, items, budget).held_out == held_out


def test_a_refusal_names_the_least_budget_that_works():
    with pytest.raises(InputError, match="at least 35 calls"):
        plan_run("halving", 16, 100, 34)
    assert plan_run("halving", 16, 100, 35).most_evaluations == 35
    with pytest.raises(InputError, match="at least 2 items"):
        plan_run("halving", 16, 1, 1000)
