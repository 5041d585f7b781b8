import pytest

from policies.access import check_access, seconds_to_wait, spend
from policies.config.loading import parse_config
from policies.errors import InputError

URL = "http://127.0.0.1:2/v1"
CLIENTS = [{"name": "a", "key_env": "A"}, {"name": "b", "key_env": "B"}]
ENV = {"KEY": "k", "A": "a", "B": "b"}


def check(upstream, env=ENV, **settings):
    check_access(parse_config({"upstreams": {"main": {"base_url": URL, **upstream}}, **settings}), env)


@pytest.mark.parametrize(
    "upstream",
    [
        {"api_key_env": "KEY"},
        {"audit_key_env": "KEY"},
        {"base_url": f"{URL}?key=k"},
        {"base_url": "http://a:b@host"},
    ],
)
def test_a_key_is_never_open_to_the_network(upstream):
    for listen in ("127.0.0.1:1", "[::1]:1", "localhost:1"):
        check(upstream, listen=listen)
    for listen in ("0.0.0.0:1", "[::]:1", "some-host:1"):
        check({}, listen=listen)
        check(upstream, listen=listen, clients=CLIENTS)
        with pytest.raises(InputError, match="add clients"):
            check(upstream, listen=listen)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (ENV | {"KEY": " "}, "upstreams.main.api_key_env: the variable KEY is not set"),
        (ENV | {"KEY": "one\ntwo"}, "no header can carry"),
        (ENV | {"B": ""}, r"clients\[1\].key_env: the variable B is not set"),
        (ENV | {"B": "a"}, "'a' and 'b' have the same key"),
    ],
)
def test_a_missing_or_unusable_key_is_named(env, message):
    with pytest.raises(InputError, match=message):
        check({"api_key_env": "KEY"}, env, clients=CLIENTS)


def test_a_key_pasted_for_a_variables_name_is_not_repeated():
    with pytest.raises(InputError) as error:
        check({"api_key_env": "gsk_PastedSecret"})
    assert "Pasted" not in str(error.value)


@pytest.mark.parametrize("per_minute", [1, 7, 600])
def test_a_minutes_worth_may_go_at_once_and_is_earned_back_evenly(per_minute):
    now, paid_until, admitted = 1e6, 0.0, 0
    while not (wait := seconds_to_wait(paid_until, now, per_minute)):
        paid_until, admitted = spend(paid_until, now, 1, per_minute), admitted + 1
    assert (admitted, wait) == (per_minute, pytest.approx(60 / per_minute, abs=1e-3))
    assert seconds_to_wait(paid_until, now + wait + 1e-3, per_minute) == 0
