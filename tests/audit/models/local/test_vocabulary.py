"""SentencePiece tokenizers drop a text's opening space, and spell unknown characters in byte tokens."""

import pytest

from audit.models.local.loading import Pretrained
from audit.models.local.text_stream import Detokenizer
from audit.models.local.vocabulary import Vocabulary
from tests.support.tiny_models import LLAMA, transformers


@pytest.fixture(scope="module")
def vocabulary():
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "b", "▁a", "▁b"]
    tokenizer = transformers.LlamaTokenizer(
        vocab={piece: index for index, piece in enumerate(pieces)},
        merges=[("▁", "a"), ("▁", "b")],
        add_bos_token=True,
        add_eos_token=True,
    )
    config = transformers.LlamaConfig(vocab_size=len(pieces), **LLAMA)
    return Vocabulary(Pretrained(transformers.LlamaForCausalLM(config), tokenizer, context=32))


def test_a_prompt_is_opened_but_not_closed(vocabulary):
    assert vocabulary.prompt("a b").target == (1, 262, 263)


@pytest.mark.parametrize(("prompt", "more"), [("a", " b"), ("a😴", "😴 b"), ("a\n", "é a")])
def test_generated_text_keeps_its_opening_space_and_its_characters(vocabulary, prompt, more):
    before, joined = vocabulary.prompt(prompt).target, vocabulary.prompt(prompt + more).target
    detokenizer = Detokenizer(vocabulary.decode, before)
    assert "".join(map(detokenizer.push, joined[len(before) :])) == more


def test_tokens_know_their_bytes(vocabulary):
    tokens = vocabulary.prompt("a b😴").target[1:]
    assert b"".join(map(vocabulary.token_bytes, tokens)) == " a b😴".encode()
