import pytest

from policies.config.loading import parse_config
from policies.matching import all_policies, highest_sample_rate, policy_for

JUDGE = {"kind": "judge", "upstream": "main", "model": "big"}
OFF = {"formats": {"enabled": False}, "reasoning": {"enabled": False}}
CONFIG = parse_config(
    {
        "upstreams": {"main": {"local_model": "m"}},
        "audit": {"sample_rate": 0.1, "budget": {"calls_per_minute": 7}, "reasoning": {"scorer": JUDGE}},
        "policies": [
            {"name": "private", "match": {"client": ["hr", "legal-*"]}, "audit": OFF},
            {
                "name": "tickets",
                "match": {"model": "gpt-*", "template": "ticket-*"},
                "audit": {
                    "sample_rate": 0.5,
                    "budget": {"calls_per_day": 50},
                    "reasoning": {"scorer": {"model": "small"}},
                },
            },
            {
                "name": "quiet",
                "match": {"client": "bot"},
                "audit": {"sample_rate": 0.01, "reasoning": {"scorer": {"kind": "classifier"}}},
            },
        ],
    }
)


@pytest.mark.parametrize(
    ("client", "model", "template", "name"),
    [
        ("legal-eu", "gpt-5", "ticket-a", "private"),
        ("bot", "gpt-5", "ticket-a", "tickets"),
        ("bot", "llama", "ticket-a", "quiet"),
        ("web", "gpt-5", "untemplated", "default"),
    ],
)
def test_the_first_match_wins(client, model, template, name):
    assert policy_for(CONFIG, client, model, template).name == name


def test_a_policy_inherits_what_it_does_not_set():
    private, tickets, _, default = all_policies(CONFIG)
    assert (tickets.budget.calls_per_day, tickets.budget.calls_per_minute) == (50, 7)
    assert tickets.audit.reasoning.scorer.model_dump(include=set(JUDGE)) == JUDGE | {"model": "small"}
    assert private.audit.sample_rate == 0.1
    assert private.budget is default.budget is None


def test_another_kind_of_scorer_inherits_nothing():
    scorer = policy_for(CONFIG, "bot", "llama", "t").audit.reasoning.scorer
    assert (scorer.kind, scorer.upstream, scorer.model) == ("classifier", None, None)


@pytest.mark.parametrize(
    ("client", "model", "rate"),
    [("hr", "gpt-5", 0), ("bot", "gpt-5", 0.5), ("bot", "llama", 0.01), ("web", "llama", 0.1)],
)
def test_the_highest_rate_over_all_templates(client, model, rate):
    assert highest_sample_rate(CONFIG, client, model) == rate
