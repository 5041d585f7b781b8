"""Linear layers in oneDNN's layout, for CPUs.

torch's default matrix product gains little from more threads when it has few rows, as in decoding.
"""

from functools import partial
from typing import Any

import torch


def can_reorder(model: Any) -> bool:
    """On one thread the default is the faster of the two for long prompts."""
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    fits = model.device.type == "cpu" and model.dtype == torch.float32
    return bool(fits and is_x86 and torch.backends.mkldnn.is_available() and torch.get_num_threads() > 1)


def reorder_weights(model: Any) -> None:
    for layer in _linear_layers(model):
        weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight, None)
        layer.weight = torch.nn.Parameter(weight, requires_grad=False)
        layer.forward = partial(_linear, layer)


def restore_weights(model: Any) -> None:
    for layer in _linear_layers(model):
        if layer.weight.is_mkldnn:
            layer.weight = torch.nn.Parameter(layer.weight.to_dense(), requires_grad=False)
            del layer.forward


def _linear(layer: Any, inputs: Any) -> Any:
    return torch.ops.mkldnn._linear_pointwise(inputs, layer.weight, layer.bias, "none", [], "")


def _linear_layers(model: Any) -> list[Any]:
    return [module for module in model.modules() if type(module) is torch.nn.Linear]
