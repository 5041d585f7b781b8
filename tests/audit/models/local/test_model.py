from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from audit.models.interface import Failure, GenerationRequest, Message, ScoringRequest
from audit.models.local.model import LocalModel
from policies.errors import InputError, RunError
from tests.support.tiny_models import ARCHITECTURES, CONTEXT, plain_logprobs, save_tiny_model, torch

SHARED = "Decide how the writer feels.\n\n"
PROMPTS = [
    f"{opening}Review{separator}{review}\nSentiment{separator}"
    for opening in (SHARED, SHARED.upper(), "")
    for separator in (": ", " -\t")
    for review in ("a great film", "très ennuyeux 😴", "素晴らしい" * 20)
]
OPTIONS = ("positive", "negative", "très mauvais")
PACKED = {"llama", "gpt2", "mistral", "gemma3_text"}


@pytest.fixture(scope="module", params=ARCHITECTURES)
def each_model(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    reference, tokenizer = save_tiny_model(folder, request.param)
    return LocalModel(str(folder)), reference, tokenizer


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    reference, tokenizer = save_tiny_model(folder)
    return LocalModel(str(folder)), reference, tokenizer


def assert_plain_scores(model, reference, tokenizer, prompts, options):
    results = model.score([ScoringRequest(prompt, options) for prompt in prompts])
    for prompt, result in zip(prompts, results, strict=True):
        for option, logprob, count in zip(options, result.logprobs, result.token_counts, strict=True):
            if reference.config.is_encoder_decoder:
                target = [0, *tokenizer.encode(option, add_special_tokens=False)]
                expected = plain_logprobs(reference, target, tokenizer.encode(prompt))
                assert count == len(expected)
            else:
                ids = tokenizer.encode(prompt + option)
                assert option in tokenizer.decode(ids[-count:])
                expected = plain_logprobs(reference, ids)[-count:]
            assert logprob == pytest.approx(sum(expected), abs=1e-3)


def count_inputs(module):
    """The shape of the token ids in each call of an embedding table."""
    shapes = []
    module.register_forward_pre_hook(lambda _, inputs: shapes.append(inputs[0].shape))
    return shapes


def test_scores_equal_a_plain_forward_pass(each_model):
    assert_plain_scores(*each_model, PROMPTS[::2], OPTIONS)


def test_only_models_that_pass_the_trial_are_packed(each_model):
    model, reference, _ = each_model
    assert model._engine.shares_prefixes == (reference.config.model_type in PACKED)


def test_greedy_text_equals_that_of_transformers(each_model):
    model, reference, tokenizer = each_model
    requests = [GenerationRequest(prompt, 2 + 2 * index) for index, prompt in enumerate(PROMPTS[::4])]
    for request, result in zip(requests, model.generate(requests), strict=True):
        ids = torch.tensor([tokenizer.encode(request.prompt)])
        output = reference.generate(
            ids, attention_mask=torch.ones_like(ids), max_new_tokens=request.max_tokens
        )
        new = output[0, 1 if reference.config.is_encoder_decoder else ids.shape[1] :]
        assert result.text == tokenizer.decode(new, skip_special_tokens=True)
        assert (result.usage.prompt_tokens, result.usage.completion_tokens) == (ids.shape[1], len(new))
        assert result.finish == ("stop" if new[-1] == tokenizer.eos_token_id else "length")


def test_hidden_states_equal_a_plain_forward_pass(each_model):
    model, reference, tokenizer = each_model
    for prompt, state in zip(PROMPTS[:2], model.hidden_states(PROMPTS[:2]), strict=True):
        start = {"decoder_input_ids": torch.tensor([[0]])} if reference.config.is_encoder_decoder else {}
        output = reference(torch.tensor([tokenizer.encode(prompt)]), output_hidden_states=True, **start)
        layers = output.decoder_hidden_states if start else output.hidden_states
        np.testing.assert_allclose(state, layers[-1][0, -1].detach(), atol=1e-3)


def test_each_distinct_prefix_is_computed_once_and_logits_only_where_read(tmp_path):
    _, tokenizer = save_tiny_model(tmp_path)
    model = LocalModel(str(tmp_path))
    computed = count_inputs(model._engine._backend._body.embed_tokens)
    read = count_inputs(model._engine._backend._head)
    results = model.score([ScoringRequest(prompt, OPTIONS) for prompt in PROMPTS])

    texts = [tokenizer.encode(prompt + option) for prompt in PROMPTS for option in OPTIONS]
    prefixes = {tuple(ids[:length]) for ids in texts for length in range(1, len(ids))}
    assert sum(shape[1] for shape in computed) == len(prefixes)
    assert sum(shape[0] for shape in read) < sum(sum(result.token_counts) for result in results)

    computed.clear()
    model.generate([GenerationRequest(PROMPTS[0] + "posi", 1)])
    assert sum(shape[1] for shape in computed) <= len("posi")


def test_the_encoder_reads_each_prompt_once(tmp_path):
    save_tiny_model(tmp_path, "t5")
    model = LocalModel(str(tmp_path))
    encoded = count_inputs(model._engine._backend._model.encoder.embed_tokens)
    model.score([ScoringRequest(f"Review {number}", OPTIONS) for number in range(50)])
    assert sum(shape[0] for shape in encoded) == 50


def test_a_cache_smaller_than_one_prompt_gives_the_same_results(llama):
    model, reference, tokenizer = llama
    cramped = LocalModel(model.name, cache_megabytes=0)
    assert_plain_scores(cramped, reference, tokenizer, PROMPTS[:6], OPTIONS)
    requests = [GenerationRequest(prompt, 5) for prompt in PROMPTS[:6]]
    assert cramped.generate(requests) == model.generate(requests)


def test_threads_get_their_own_scores(llama):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda start: assert_plain_scores(*llama, PROMPTS[start::4], OPTIONS), range(4)))


def test_a_token_that_spans_the_boundary_is_scored_for_all_options_alike(llama):
    model, reference, tokenizer = llama
    assert len(tokenizer.encode("X: C")) == len(tokenizer.encode("X:")) == 2
    [result] = model.score([ScoringRequest("X:", (" C", "D"))])
    assert result.token_counts == (1, 2)
    expected = [sum(plain_logprobs(reference, tokenizer.encode(text))) for text in ("X: C", "X:D")]
    assert result.logprobs == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("opens_texts", "count"), [(False, 2), (True, 3)])
def test_a_whole_text_is_scored_after_its_first_token(tmp_path, opens_texts, count):
    save_tiny_model(tmp_path, opens_texts=opens_texts)
    assert LocalModel(str(tmp_path)).score([ScoringRequest("", ("123",))])[0].token_counts == (count,)


@pytest.mark.parametrize(("prompt", "option"), [("Answer: ", ""), ("", "1"), ("Answer", "\ud800")])
def test_nothing_to_score_is_a_failure(llama, prompt, option):
    [result] = llama[0].score([ScoringRequest(prompt, (option, "12"))])
    assert isinstance(result, Failure) and not result.too_long


def test_the_context_is_the_limit(llama):
    model, prompt = llama[0], "1" * (CONTEXT - 2)
    assert model.fits(prompt, 2) and not model.fits(prompt, 3)
    generated = model.generate([GenerationRequest(prompt, 3), GenerationRequest(prompt, 2)])
    scored = model.score([ScoringRequest(prompt, ("111",)), ScoringRequest(prompt, ("11",))])
    for past, within in (generated, scored):
        assert past.too_long and str(CONTEXT) in past.reason
        assert not isinstance(within, Failure)
    with pytest.raises(InputError, match="prompt 2"):
        model.hidden_states(["1", prompt + "111"])


def test_a_seed_gives_the_same_text_whatever_else_is_in_the_batch(each_model):
    model = each_model[0]
    seeded = GenerationRequest(PROMPTS[0], 8, temperature=2, top_p=0.999, seed=7)
    others = [GenerationRequest(prompt, 3, temperature=2) for prompt in PROMPTS[:2]]
    assert model.generate([*others, seeded, *others])[2] == model.generate([seeded])[0]


@pytest.mark.parametrize("seeds", [[None] * 6, range(6)])
def test_samples_differ_without_a_shared_seed(llama, seeds):
    results = llama[0].generate([GenerationRequest("Review", 12, temperature=2, seed=seed) for seed in seeds])
    assert len({result.text for result in results}) >= 5


def test_messages_go_through_the_chat_template(llama):
    chat = GenerationRequest((Message("user", "Hi"),), 6)
    by_hand = GenerationRequest("<s>user\nHi</s><s>assistant:", 6)
    refused = GenerationRequest((Message("user", "Hi"), Message("system", "Be brief")), 6)
    results = llama[0].generate([chat, by_hand, refused])
    assert results[0] == results[1]
    assert "system comes first" in results[2].reason


def test_each_result_is_reported_as_it_comes_and_an_interrupt_leaves_no_work(llama):
    model = llama[0]
    requests = [GenerationRequest("Review", 30), GenerationRequest("Review", 1), GenerationRequest("a", 0)]
    seen = {}
    assert model.generate(requests, seen.__setitem__) == [seen[0], seen[1], seen[2]]
    assert list(seen)[-1] == 0

    def interrupt(index, result):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.generate(requests, interrupt)
    assert model._engine.backlog() == 0


def test_a_closed_model_says_so(llama):
    model = LocalModel(llama[0].name)
    model.close()
    with pytest.raises(RunError, match="closed"):
        model.generate([GenerationRequest("a", 1)])


@pytest.mark.model
@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "AutoModelForCausalLM"),
        ("google/flan-t5-small", "AutoModelForSeq2SeqLM"),
    ],
)
def test_trained_models_equal_a_plain_forward_pass(name, family):
    import transformers

    reference = getattr(transformers, family).from_pretrained(name, dtype="float32")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    assert_plain_scores(LocalModel(name), reference, tokenizer, PROMPTS[:2], OPTIONS[1:])
