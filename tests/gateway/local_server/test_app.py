"""The server as the official client sees it, on a trained model."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import openai
import pytest

from tests.support.processes import wait_for
from tests.support.tiny_models import plain_logprobs, transformers

pytestmark = [pytest.mark.model, pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")]

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT = 8192
CAPITAL = "What is the capital of France?"
SHADOW = {"x-spreadgate-shadow": "format"}
# With its end token banned, the model writes for many minutes.
ENDLESS = {"prompt": "Once", "max_tokens": 8000, "logit_bias": {"2": -100}}
IDLE = {"live": 0, "shadow": 0}


def test_models_lists_the_one_model(server):
    assert [model.id for model in server.client.models.list()] == [MODEL]
    assert server.client.models.retrieve(MODEL).id == MODEL


def test_chat_uses_the_template_and_ends_by_itself(server):
    reply = server.chat(CAPITAL, temperature=0, store=False, logprobs=True, top_logprobs=2)
    [choice] = reply.choices
    assert "Paris" in choice.message.content and choice.finish_reason == "stop"
    entries = choice.logprobs.content
    assert b"".join(bytes(entry.bytes) for entry in entries).decode() == choice.message.content
    for entry in entries:
        best, second = entry.top_logprobs
        assert (best.token, best.logprob) == (entry.token, entry.logprob) and best.logprob > second.logprob
    assert reply.usage.completion_tokens == len(entries) + 1
    assert reply.usage.total_tokens == reply.usage.prompt_tokens + reply.usage.completion_tokens


def test_a_chat_stream_adds_up_to_the_whole_reply(server):
    settings = {"n": 2, "seed": 3, "temperature": 1.5, "max_completion_tokens": 5, "logprobs": True}
    whole = server.chat("Invent a name.", **settings)
    messages = [{"role": "user", "content": [{"type": "text", "text": "Invent a name."}]}]
    with server.client.chat.completions.stream(
        model="any", messages=messages, stream_options={"include_usage": True}, **settings
    ) as stream:
        streamed = stream.until_done().current_completion_snapshot

    def summary(reply):
        return [
            (
                each.message.role,
                each.message.content,
                each.finish_reason,
                [e.token for e in each.logprobs.content],
            )
            for each in reply.choices
        ]

    assert summary(streamed) == summary(whole)
    assert streamed.usage == whole.usage
    assert whole.choices[0].message.content != whole.choices[1].message.content


def test_a_stream_holds_whole_characters_and_no_part_of_a_stop_string(server):
    prompt, settings = "日本語の", {"temperature": 0, "logprobs": 0, "max_tokens": 12}
    [free] = server.complete(prompt, **settings).choices
    assert "" in free.logprobs.tokens[:6], "no character here spans two tokens"
    stop = free.text[-3:-1]
    expected = free.text.partition(stop)[0]
    chunks = [chunk.choices[0] for chunk in server.complete(prompt, stream=True, stop=stop, **settings)]
    [whole] = server.complete(prompt, stop=[stop], **settings).choices
    assert "".join(chunk.text for chunk in chunks) == whole.text == expected
    assert expected and "\ufffd" not in expected
    assert [chunk.finish_reason for chunk in chunks] == [None] * (len(chunks) - 1) + ["stop"]
    assert "".join(whole.logprobs.tokens) == expected and whole.logprobs.text_offset[0] == len(prompt)


def test_logprobs_equal_a_plain_forward_pass_under_concurrent_load(server):
    reference = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    prompts = [
        f"Review: {text}\nSentiment: {end}"
        for text in ("très beau 😴", "素敵")
        for end in ("", "good", "bad")
    ]

    def echo(index):
        headers = SHADOW if index % 2 else {}
        return server.complete(prompts[index], echo=True, max_tokens=0, logprobs=1, extra_headers=headers)

    with ThreadPoolExecutor(6) as pool, server.complete(**ENDLESS, stream=True, extra_headers=SHADOW):
        replies = list(pool.map(echo, range(6)))
    for prompt, reply in zip(prompts, replies, strict=True):
        [choice], ids = reply.choices, tokenizer.encode(prompt)
        logprobs = choice.logprobs
        assert (choice.text, "".join(logprobs.tokens), choice.finish_reason) == (prompt, prompt, "length")
        assert logprobs.text_offset == [len("".join(logprobs.tokens[:index])) for index in range(len(ids))]
        assert logprobs.token_logprobs[0] is None and logprobs.top_logprobs[0] is None
        assert logprobs.token_logprobs[1:] == pytest.approx(plain_logprobs(reference, ids), abs=1e-3)
        assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (len(ids), 0)


def test_several_prompts_with_echo_keep_their_order(server):
    reply = server.complete([[19556], [504, 3575]], n=2, echo=True, max_tokens=1, logprobs=0, temperature=0)
    assert [choice.index for choice in reply.choices] == [0, 1, 2, 3]
    assert [choice.logprobs.tokens[:-1] for choice in reply.choices] == [["Hello"]] * 2 + [
        ["The", " capital"]
    ] * 2
    assert all(choice.text == "".join(choice.logprobs.tokens) for choice in reply.choices)
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (3, 4)


def test_a_seed_gives_the_same_text_in_any_company(server):
    def sample(seed):
        return server.complete("Once upon", max_tokens=6, temperature=1.5, seed=seed).choices[0].text

    alone = sample(5)
    with ThreadPoolExecutor(4) as pool:
        texts = list(pool.map(sample, [None, 5, None, 6]))
    assert texts[1] == alone and len(set(texts)) == 4


@pytest.mark.parametrize("stream", [False, True])
async def test_a_request_stops_when_its_client_hangs_up(server, stream):
    async with aiohttp.ClientSession() as session:
        call = asyncio.create_task(
            session.post(f"{server.url}/v1/completions", json=ENDLESS | {"stream": stream})
        )
        await asyncio.to_thread(wait_for, lambda: server.sequences()["live"] == 1)
        call.cancel()
    await asyncio.to_thread(wait_for, lambda: server.sequences() == IDLE, "the request to stop", 20)


def test_a_full_shadow_queue_gives_429_and_never_holds_up_a_live_request(server):
    with server.complete(**ENDLESS, n=16, stream=True, extra_headers=SHADOW):
        with pytest.raises(openai.RateLimitError) as refused:
            server.complete("Hi", extra_headers=SHADOW)
        assert (refused.value.code, refused.value.response.headers["retry-after"]) == ("queue_full", "1")
        assert server.complete("Hi", max_tokens=1).usage.completion_tokens == 1
        assert server.sequences() == {"live": 0, "shadow": 16}
    with server.complete(**ENDLESS, n=16, stream=True), pytest.raises(openai.RateLimitError):
        server.complete("Hi")
    wait_for(lambda: server.sequences() == IDLE)


@pytest.mark.parametrize(
    ("prompt", "settings", "code", "param"),
    [
        ([5] * (CONTEXT + 1), {"max_tokens": 0}, "context_length_exceeded", "prompt"),
        ([5] * CONTEXT, {"max_tokens": 1, "stream": True}, "context_length_exceeded", "prompt"),
        ([49152], {}, "invalid_value", "prompt"),
        ("Hi", {"logit_bias": {"49152": 1}}, "invalid_value", "logit_bias"),
        ("Hi", {"extra_body": {"mirostat": 2}}, "unsupported_parameter", "mirostat"),
    ],
)
def test_a_bad_request_gets_400_with_its_cause(server, prompt, settings, code, param):
    with pytest.raises(openai.BadRequestError) as refused:
        server.complete(prompt, **settings)
    assert (refused.value.code, refused.value.param) == (code, param)


def test_the_edges_of_the_limits(server):
    assert server.complete([5] * CONTEXT, max_tokens=0).usage.prompt_tokens == CONTEXT
    assert server.complete("", max_tokens=1).usage.total_tokens == 2
    with pytest.raises(openai.BadRequestError, match=f"context is {CONTEXT} tokens"):
        server.chat("1" * CONTEXT)
    body = b'{"prompt": "Hi", "max_tokens": 0}'.ljust(4 * 2**20)
    assert server.client.post("/completions", content=body, cast_to=object)["usage"]["total_tokens"] == 1
    with pytest.raises(openai.APIStatusError, match="413"):
        server.client.post("/completions", content=body + b" ", cast_to=object)
    with pytest.raises(openai.NotFoundError, match="a local model serves"):
        server.client.embeddings.create(model="any", input="Hi")
