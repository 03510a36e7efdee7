"""A float32 linear layer on oneDNN. torch's own runs on MKL, which is half as fast on AMD's CPUs."""

import platform
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

from sensorcast.ops.tracing import is_exporting

SMALLEST = 2**21  # multiplications. Below this, a call costs more than it saves.
WIDE = 64  # inputs. Below this, so does the transposition for the weights' gradient.
AVAILABLE = torch.backends.mkldnn.is_available() and platform.machine().lower() in ("x86_64", "amd64")


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x.contiguous(), weight.contiguous(), bias, "none", [], "")


class _OneDNN(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        return _product(dy, weight.T), _product(dy.T, x.T) if x.shape[1] >= WIDE else dy.T @ x, dy.sum(0)


def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    suits = AVAILABLE and x.is_cpu and x.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if suits and not is_exporting() and x.ndim > 1 and x.numel() * len(weight) >= SMALLEST:
        return _OneDNN.apply(x.flatten(0, -2), weight, bias).unflatten(0, x.shape[:-1])
    return functional.linear(x, weight, bias)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)
