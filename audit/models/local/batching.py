"""Padded batches, for the models that cannot take their inputs packed."""

from collections.abc import Iterator, Sequence
from typing import Any

# Past this many tokens a CPU gains nothing from a larger batch.
CPU_BATCH_TOKENS = 1024
GPU_BATCH_TOKENS = 16384


def batch_tokens(device: Any) -> int:
    return CPU_BATCH_TOKENS if device.type == "cpu" else GPU_BATCH_TOKENS


def batches_by_length(lengths: Sequence[int], most_tokens: int) -> Iterator[list[int]]:
    """Indices of similar length. A batch of several holds at most `most_tokens`, padding included."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) + 1) * lengths[index] > most_tokens:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def pad(rows: Sequence[Any], device: Any, value: int = 0) -> tuple[Any, Any]:
    """Token lists or tensors padded on the right, and the mask of their real positions."""
    import torch

    tensors = [torch.as_tensor(row) for row in rows]
    padded = torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=value)
    mask = torch.arange(padded.shape[1]) < torch.tensor([len(row) for row in rows])[:, None]
    return padded.to(device), mask.long().to(device)
