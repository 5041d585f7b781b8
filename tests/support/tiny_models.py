"""Real architectures with a few random weights, saved to a folder. They need no download."""

import pytest

torch = pytest.importorskip("torch")
tokenizers = pytest.importorskip("tokenizers")
transformers = pytest.importorskip("transformers")

CONTEXT = 600
CORPUS = [
    "Review: a great film\nSentiment: positive",
    "Review: a dull film\nSentiment: negative",
    "Answer: C",
]
CHAT_TEMPLATE = (
    "{% for m in messages %}"
    "{% if m.role == 'system' and not loop.first %}{{ raise_exception('system comes first') }}{% endif %}"
    "<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}<s>assistant:"
)
SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "initializer_range": 0.3}
LLAMA = {**SMALL, "intermediate_size": 48, "num_key_value_heads": 2, "max_position_embeddings": CONTEXT}
BART = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 48, "decoder_ffn_dim": 48}
ARCHITECTURES = {
    "llama": LLAMA,
    "gpt2": {**SMALL, "n_positions": CONTEXT},
    "mistral": {**LLAMA, "sliding_window": 6},
    "gemma3_text": {
        **LLAMA,
        "head_dim": 8,
        "sliding_window": 6,
        "layer_types": ["sliding_attention", "full_attention"],
    },
    "cohere": LLAMA,
    "bloom": SMALL,
    "mamba": {"hidden_size": 32, "num_hidden_layers": 1, "state_size": 4},
    "t5": {
        "d_model": 32,
        "d_kv": 8,
        "d_ff": 48,
        "num_layers": 2,
        "num_heads": 4,
        "decoder_start_token_id": 0,
    },
    "bart": {**BART, "init_std": 0.3, "forced_eos_token_id": None, "decoder_start_token_id": 0},
}


def save_tokenizer(folder, opens_texts=False):
    """Byte-level BPE with no split at spaces, so that tokens such as ": C" span word boundaries."""
    byte_level = tokenizers.pre_tokenizers.ByteLevel
    core = tokenizers.Tokenizer(tokenizers.models.BPE())
    core.pre_tokenizer = byte_level(add_prefix_space=False, use_regex=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=300,
        special_tokens=["<s>", "</s>"],
        initial_alphabet=byte_level.alphabet(),
        show_progress=False,
    )
    core.train_from_iterator([*CORPUS, *[": C"] * 9], trainer)
    if opens_texts:
        core.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token="</s>", model_max_length=CONTEXT
    )
    tokenizer.chat_template = CHAT_TEMPLATE
    tokenizer.save_pretrained(folder)
    return tokenizer


def save_tiny_model(folder, architecture="llama", opens_texts=False):
    """Returns the model and the tokenizer, as a reference that our code has not touched."""
    tokenizer = save_tokenizer(folder, opens_texts)
    ids = {"vocab_size": len(tokenizer), "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 0}
    config = transformers.AutoConfig.for_model(architecture, **ARCHITECTURES[architecture], **ids)
    family = (
        transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    )
    torch.manual_seed(0)
    model = family.from_config(config).eval()
    model.save_pretrained(folder)
    return model, tokenizer


@torch.inference_mode()
def plain_logprobs(model, target, source=None):
    """From one forward pass with no cache: the log-probability of each token but the first."""
    ids = torch.tensor([target])
    output = (
        model(input_ids=torch.tensor([source]), decoder_input_ids=ids) if source else model(input_ids=ids)
    )
    return output.logits[0, :-1].log_softmax(-1).gather(1, ids[0, 1:, None])[:, 0].tolist()
