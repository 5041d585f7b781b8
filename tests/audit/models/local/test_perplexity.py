import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from audit.models.local.model import LocalModel
from audit.models.local.perplexity import check_text, measure_perplexity, sliding_windows
from gateway.cli.main import build_app
from policies.errors import InputError
from tests.support.tiny_models import CONTEXT, plain_logprobs, save_tiny_model

TEXT = "Une critique: a great film, 素晴らしい.\nAnd a dull one."


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    reference, tokenizer = save_tiny_model(folder)
    return LocalModel(str(folder)), reference, tokenizer


def test_ten_tokens_with_a_window_of_four():
    assert [each.end - each.first_scored for each in sliding_windows(10, 4, 2)] == [3, 2, 2, 2]


@given(st.integers(2, 60), st.integers(1, 20), st.integers(1, 20))
def test_each_token_but_the_first_is_scored_once_and_after_some_context(tokens, stride, overlap):
    windows = sliding_windows(tokens, stride + overlap, stride)
    assert [token for each in windows for token in range(each.first_scored, each.end)] == list(
        range(1, tokens)
    )
    assert all(
        each.start < each.first_scored and each.end - each.start <= stride + overlap for each in windows
    )


def test_windows_are_weighted_by_their_tokens(llama):
    model, reference, tokenizer = llama
    ids, logprobs = tokenizer.encode(TEXT), []
    for start in range(0, len(ids), 7):
        window = plain_logprobs(reference, ids[start : start + 16]) if len(logprobs) < len(ids) - 1 else []
        logprobs += window[len(logprobs) - start :]
    result = measure_perplexity(model, TEXT, window=16, stride=7)
    assert result.scored_tokens == len(logprobs) == len(ids) - 1
    assert result.perplexity == pytest.approx(math.exp(-sum(logprobs) / len(logprobs)), rel=1e-4)


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("", {}, "empty"),
        ("a", {}, "one token"),
        pytest.param("a" * 10_000_001, {}, "limit", id="too long"),
        (TEXT, {"window": CONTEXT + 1}, "context"),
        (TEXT, {"window": 4, "stride": 4}, "below the window"),
    ],
)
def test_bad_input_is_explained(llama, text, settings, message):
    with pytest.raises(InputError, match=message):
        measure_perplexity(llama[0], text, **settings)


def test_a_text_at_the_limit_is_taken():
    assert check_text("a" * 10_000_000) is None


def test_an_encoder_decoder_is_refused(tmp_path):
    save_tiny_model(tmp_path, "t5")
    with pytest.raises(InputError, match="causal"):
        measure_perplexity(LocalModel(str(tmp_path)), TEXT)


def test_the_command_reads_a_file_as_windows_saves_it(llama, tmp_path):
    path = tmp_path / "text.txt"
    path.write_text(TEXT, encoding="utf-16", newline="\r\n")
    arguments = ["perplexity", str(path), "--model", llama[0].name]
    expected = measure_perplexity(llama[0], TEXT).perplexity
    report = json.loads(CliRunner().invoke(build_app(arguments), [*arguments, "--json"]).stdout)
    assert (report["perplexity"], report["window"]) == (pytest.approx(expected, rel=1e-4), CONTEXT)
    assert (
        f"Perplexity {report['perplexity']:,.3f}"
        in CliRunner().invoke(build_app(arguments), arguments).stdout
    )
