"""Sentence embeddings from sentence-transformers checkpoints, through plain transformers."""

import json
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from audit.models.local.batching import batch_tokens, batches_by_length, pad
from audit.models.local.loading import LoadOptions, explain_load_errors, load_pretrained

# Tokenising in slices bounds the memory that a large index takes.
TEXTS_AT_ONCE = 8192

# Each takes states (texts, tokens, width) and a mask (texts, tokens, 1). Their scale is dropped afterwards.
POOLINGS: dict[str, Callable[[Any, Any], Any]] = {
    "mean": lambda states, mask: (states * mask).sum(1),
    "cls": lambda states, mask: states[:, 0],
    "max": lambda states, mask: states.masked_fill(mask == 0, -np.inf).amax(1),
    "lasttoken": lambda states, mask: states[range(len(states)), mask.sum((1, 2)) - 1],
}


class Embedder:
    """Pools and truncates as the checkpoint says. A plain encoder gets the mean of its tokens."""

    def __init__(self, name: str, options: LoadOptions | None = None) -> None:
        self.name = name
        loaded = load_pretrained(name, "encoder", options)
        self._model, self._tokenizer = loaded.model, loaded.tokenizer
        with explain_load_errors(name):
            self._pool = POOLINGS[_pooling_mode(name)]
            settings = _read_json(name, "sentence_bert_config.json") or {}
        self.max_tokens: int = min(settings.get("max_seq_length") or loaded.context, loaded.context)
        self._lowercase = bool(settings.get("do_lower_case"))
        self._lock = threading.Lock()

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """One unit vector a row. Only the first `max_tokens` of a text count."""
        rows = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        distinct = list(rows)
        vectors = np.empty((len(distinct), self._model.config.hidden_size), np.float32)
        with self._lock:
            for start in range(0, len(distinct), TEXTS_AT_ONCE):
                tokens = self._tokenize(distinct[start : start + TEXTS_AT_ONCE])
                for batch in batches_by_length(list(map(len, tokens)), batch_tokens(self._model.device)):
                    vectors[np.add(batch, start)] = self._embed_batch([tokens[index] for index in batch])
        return vectors[[rows[text] for text in texts]]

    def _tokenize(self, texts: list[str]) -> list[list[int]]:
        # Encoding replaces lone surrogates, which the tokenizer refuses.
        clean = [text.strip().encode(errors="replace").decode() for text in texts]
        if self._lowercase:
            clean = [text.lower() for text in clean]
        tokens = self._tokenizer(clean, truncation=True, max_length=self.max_tokens)["input_ids"]
        return [row or [self._tokenizer.pad_token_id or 0] for row in tokens]

    def _embed_batch(self, tokens: list[list[int]]) -> Any:
        import torch

        ids, mask = pad(tokens, self._model.device, self._tokenizer.pad_token_id or 0)
        with torch.inference_mode():
            states = self._model(input_ids=ids, attention_mask=mask).last_hidden_state.float()
            return torch.nn.functional.normalize(self._pool(states, mask[..., None])).cpu().numpy()


def _pooling_mode(name: str) -> str:
    mode = "mean"
    for module in _read_json(name, "modules.json") or ():
        kind = module["type"].rpartition(".")[2]
        if kind == "Pooling":
            mode = _stated_mode(_read_json(name, f"{module['path']}/config.json") or {})
        elif kind not in ("Transformer", "Normalize"):
            raise ValueError(f"its {kind} module is not supported")
    if mode not in POOLINGS:
        raise ValueError(f"its pooling, {mode}, is not supported")
    return mode


def _stated_mode(config: dict[str, Any]) -> str:
    """Newer checkpoints name the mode; older ones set a flag such as `pooling_mode_cls_token`."""
    flags = [key for key, chosen in config.items() if key.startswith("pooling_mode_") and chosen]
    modes = [flag.split("_")[2] for flag in flags]
    return str(config.get("pooling_mode") or " and ".join(modes) or "mean")


def _read_json(name: str, filename: str) -> Any:
    from transformers.utils import cached_file

    path = cached_file(name, filename, _raise_exceptions_for_missing_entries=False)
    return json.loads(Path(path).read_bytes()) if path else None
