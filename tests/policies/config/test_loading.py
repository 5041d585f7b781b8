import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from policies.config.loading import MAX_CONFIG_BYTES, load_config, parse_config
from policies.config.root import MAX_POLICIES, Config
from policies.config.yaml_text import MAX_DEPTH, MAX_VALUES, parse_yaml
from policies.errors import InputError

BASE = "upstreams:\n  main: {base_url: 'http://127.0.0.1:9/v1'}\n"
SECRET = "sk-proj-Zx81Qm3Tr0ub4dor99"


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "gate.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(path)

    return load


def complaint(load, content):
    with pytest.raises(InputError) as caught:
        load(content)
    return str(caught.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("audit: {sample_rat: 1}", "audit.sample_rat: unknown key; did you mean sample_rate?"),
        ("sample_rate: 1", "sample_rate: unknown key; did you mean audit.sample_rate?"),
        ("audit: {sample_rate: 2}", "audit.sample_rate: must be less than or equal to 1"),
        ("audit: {sample_rate: on}", "audit.sample_rate: must be a number"),
        ("audit: {sample_rate: .nan}", "audit.sample_rate: must be 0, or a number from"),
        ("audit: {sample_rate: 1e-320}", "audit.sample_rate: must be 0, or a number from 1e-18 to 1e+18"),
        (f"audit: {{budget: {{calls_per_day: {10**18 + 1}}}}}", "calls_per_day: must be 0, or a number"),
        ("audit: {budget: {money_per_day: yes}}", "audit.budget.money_per_day: must be a number"),
        ("audit: {adopt: always}", "audit.adopt: must be 'never', 'suggest' or 'apply'"),
        ("audit: 3", "audit: must be a mapping"),
        ("clients: [{name: a}]", "clients[0].key_env: is required"),
        ("clients: {name: a}", "clients: must be a list"),
        ("listen: 8000", "listen: must be text"),
        ("routes: [{model: a, upstream: mian}]", "did you mean main?"),
        ("routes: [{model: a, upstream: main, fallbacks: [{upstrem: a}]}]", "fallbacks[0].upstrem: unknown"),
        (
            "routes: [{model: a, upstream: main, fallbacks: [{}]}]",
            "routes[0].fallbacks[0].upstream: is required",
        ),
        (
            "routes: [{model: *, upstream: main}]",
            "line 3, column 19: a value that starts with * needs quotes",
        ),
        ("audit: {reasoning: {scorer: {kind: moderation, upstream: mai}}}", "named mai; did you mean main?"),
        ("audit: {privacy: {redact: ['a', 'b(']}}", "audit.privacy.redact[1]: not a regular expression"),
        ("audit: {budget: {money_per_day: 5}}", "money_per_day: needs the top-level key prices"),
        ("audit: {probes: {benchmark: bbq}}", "audit.probes.path: "),
        ("store: sqlite", "store: write embedded"),
        ("store: redis://host:port/0", "store: write embedded"),
        ("store: redis://host/0?ssl_cert_reqs=none", "store: only a database number"),
        ("store: redis://host\nredis: {ca_file: ca.pem}", "must start with rediss://"),
        ("redis: {key_file: k}", "redis: key_file needs cert_file"),
        ("audit: {}\naudit: {}", "line 4: audit is already set on line 3"),
        ("audit:\n\tsample_rate: 1", "line 4, column 1: found a tab"),
        ("audit:\n  adopt:\xa0never\n  sample_rate: 1", "line 4 holds a no-break space"),
        ("data_dir: 2026-13-45", "put it in quotes"),
        ("data_dir: !!bool maybe", "put it in quotes"),
        ("data_dir: !!python/object/apply:os.getcwd []", "could not determine a constructor"),
        ("policies: [{name: a, audit: {sample_rate: 9}}]", "policies[0].audit.sample_rate: must be less"),
        ("policies: [{name: a, sample_rate: 1}]", "did you mean audit.sample_rate?"),
        ("policies: [{name: a, match: {model: ''}}]", "policies[0].match.model: String should have at least"),
        ("policies: [{name: a, match: {model: []}}]", "policies[0].match.model: "),
        ("policies: [{name: default}]", "policies[0].name: default is the name of"),
        ("policies: [{name: a, match: {model: x}}, {name: a}]", "policies: 2 entries have the name a"),
        (
            "policies: [{name: a, match: {model: 'gpt*'}}, {name: b, match: {model: 'gpt-5*', client: c}}]",
            "policies[1]: never applies, as policies[0]",
        ),
        (
            "clients: [{name: bot, key_env: K}]\npolicies: [{name: a, match: {client: bott}}]",
            "policies[0].match.client: no client is named bott; did you mean bot?",
        ),
        ("audit: {sample_rate: 2}\npolicies: [{name: a}]", "gate.yaml: audit.sample_rate"),
        ("audit: {privacy: {redact: ['(']}}\npolicies: [{name: a}]", "gate.yaml: audit.privacy.redact[0]"),
    ],
)
def test_a_mistake_is_named_once(load, text, expected):
    message = complaint(load, BASE + text)
    assert expected in message
    assert "\n" not in message


@pytest.mark.parametrize(
    "text",
    [
        "admin_key_env: SECRET",
        "admin_key: SECRET",
        "redis: {password_env:SECRET}",
        "redis: {SECRET: 1, SECRET: 2}",
        "store: redis://:SECRET@host:bad/0",
        "store: 'redis://:SECRET",
        "store: *SECRET",
        "store: !SECRET",
        "store: a: SECRET",
        "audit: {sample_rate: SECRET}",
        "routes: [{model: a, upstream: SECRET}]",
        "clients: [{name: SECRET, key_env: A}, {name: SECRET, key_env: B}]",
        "audit: {privacy: {redact: ['(SECRET']}}",
        "audit: {reasoning: {scorer: {kind: moderation, upstream: SECRET}}}",
    ],
)
def test_no_error_repeats_a_secret(load, text):
    assert SECRET[-10:] not in complaint(load, BASE + text.replace("SECRET", SECRET))


def test_a_password_in_the_store_url_stays_out_of_the_repr(load):
    assert SECRET not in repr(load(f"{BASE}store: redis://:{SECRET}@host/0"))


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: f"---\n{text}\n...\n",
        lambda text: f"{text}audit:\n  # sample_rate: 1\nclients:\n",
        lambda text: f"{text}audit: {{budget: {{tokens_per_day: 5e6, calls_per_day: 10_000}}}}",
        lambda text: f"{text}audit: {{<<: {{sample_rate: 1}}, sample_rate: 0.05}}",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(load, saved):
    assert load(saved(BASE)) == load(BASE)


@pytest.mark.parametrize(
    ("content", "expected"),
    [("", "upstreams: is required"), ("- a", "is a mapping"), (b"# caf\xe9\n", "save the file as UTF-8")],
)
def test_a_file_that_is_no_config(load, content, expected):
    assert expected in complaint(load, content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"none\.yaml: No such file"):
        load_config(tmp_path / "none.yaml")


def test_the_size_limit(load):
    assert load(BASE.ljust(MAX_CONFIG_BYTES, "#"))
    assert "bytes at most" in complaint(load, BASE.ljust(MAX_CONFIG_BYTES + 1, "#"))


@pytest.mark.parametrize("text", ["[" * MAX_DEPTH + "]" * MAX_DEPTH, "- " * 5000, "&loop [*loop]"])
def test_the_depth_limit(load, text):
    assert "nested more than" in complaint(load, f"{BASE}routes:\n  {text}")


def test_depth_and_values_at_their_limits():
    assert parse_yaml(b"[" * MAX_DEPTH + b"]" * MAX_DEPTH)
    with pytest.raises(InputError, match="nested more than"):
        parse_yaml(b"[" * (MAX_DEPTH + 1) + b"]" * (MAX_DEPTH + 1))
    # Aliases keep the text short. A row counts as itself and its 270 values.
    lists, rest = divmod(MAX_VALUES - 1, 271)
    values = f"[&row [{'0,' * 270}], {'*row,' * (lists - 1)} {'0,' * rest}"
    assert parse_yaml(f"{values}]".encode())
    with pytest.raises(InputError, match="holds more than"):
        parse_yaml(f"{values} 0]".encode())


def test_the_smallest_and_the_largest_number(load):
    config = load(BASE + "audit: {sample_rate: 1e-18, budget: {calls_per_day: 1e18}}")
    assert (config.audit.sample_rate, config.audit.budget.calls_per_day) == (1e-18, 10**18)
    assert "must be 0, or a number" in complaint(load, BASE + "audit: {sample_rate: 0.99e-18}")


def test_aliases_cannot_explode(load):
    levels = [f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 10)}]" for n in range(1, 12)]
    assert f"more than {MAX_VALUES:,} values" in complaint(load, "\n".join(["k0: &k0 x", *levels]))


def test_the_limit_on_policies(load):
    rules = [f"- {{name: p{n}, match: {{model: m{n}}}}}\n" for n in range(MAX_POLICIES + 1)]
    assert len(load(f"{BASE}policies:\n{''.join(rules[1:])}").policies) == MAX_POLICIES
    assert f"at most {MAX_POLICIES}" in complaint(load, f"{BASE}policies:\n{''.join(rules)}")


def test_a_config_survives_being_dumped(load):
    config = load(BASE + "audit: {sample_rate: 1}\npolicies: [{name: a, audit: {sample_rate: 0.05}}]")
    assert parse_config(config.model_dump(mode="json")) == config


KEYS = st.sampled_from([*Config.model_fields, "name", "match", "budget", "reasoning", "scorer", "kind", 1])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=6,
)


@given(st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_settings_give_a_config_or_an_input_error(settings):
    try:
        assert parse_config({"upstreams": {"a": {"local_model": "m"}}} | settings).upstreams
    except InputError as error:
        assert str(error)
