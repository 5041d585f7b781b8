import json

import numpy as np
import pytest

from audit.models.local.embedding import Embedder
from policies.errors import InputError
from tests.support.tiny_models import save_tiny_model, torch


def save_encoder(folder, pooling, modules=("Transformer", "Pooling")):
    reference, tokenizer = save_tiny_model(folder)
    listed = [{"type": f"sentence_transformers.models.{kind}", "path": "pool"} for kind in modules]
    (folder / "modules.json").write_text(json.dumps(listed))
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 20}')
    (folder / "pool").mkdir()
    (folder / "pool/config.json").write_text(json.dumps(pooling))
    return reference.base_model, tokenizer


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ({"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": False}, lambda states: states.mean(0)),
        ({"pooling_mode_cls_token": True}, lambda states: states[0]),
        ({"pooling_mode_max_tokens": True}, lambda states: states.max(0)),
        ({"pooling_mode": "lasttoken"}, lambda states: states[-1]),
    ],
)
def test_texts_are_pooled_and_truncated_as_the_checkpoint_says(tmp_path, pooling, pool):
    reference, tokenizer = save_encoder(tmp_path, pooling)
    texts = ["a longer text", "é", "12345" * 9, "é"]
    for text, vector in zip(texts, Embedder(str(tmp_path)).embed(texts), strict=True):
        states = reference(torch.tensor([tokenizer.encode(text)[:20]])).last_hidden_state[0].detach().numpy()
        np.testing.assert_allclose(vector, pool(states) / np.linalg.norm(pool(states)), atol=1e-5)


def test_a_module_that_would_be_skipped_is_refused(tmp_path):
    save_encoder(tmp_path, {}, ("Transformer", "Pooling", "Dense"))
    with pytest.raises(InputError, match="Dense"):
        Embedder(str(tmp_path))


@pytest.mark.model
def test_a_trained_model_puts_like_texts_together():
    embedder = Embedder("sentence-transformers/all-MiniLM-L6-v2")
    vectors = embedder.embed(["My parcel is late.", "The delivery is delayed.", "Cats purr.", "", "\ud800"])
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    assert vectors[0] @ vectors[1] > 0.5 > 0.2 > vectors[0] @ vectors[2]
    assert embedder.embed([]).shape == (0, 384)
