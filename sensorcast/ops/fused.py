"""TSSM's three small layers, each as one CPU kernel with a plain twin.

In a narrow model, PyTorch spends more time between operations than in them. These kernels take a few rows at a time
through a whole layer, and save only its input for the backward pass. Wide models, other devices, other precisions and
export use the twins. Every function takes a `kernel`, as `scan.choose_kernel` does.
"""

from functools import cache
from importlib import import_module
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import layer_norm

from sensorcast.ops.linear import linear
from sensorcast.ops.scan import choose_kernel, selective_scan

WIDEST = 96  # channels. Past this the weights outgrow the cache, and PyTorch's own products are faster
LAYER_NORM_FLOOR = 1e-5  # added to the variance
SIZE_FLOOR = 1.0  # added to the mean square, so that the gates too can tell small tokens from usual ones


@cache
def _kernels() -> Any:
    """Numba is slow to import, and `predict` never needs it."""
    return import_module("sensorcast.ops.fused_autograd")


def _fuses(x: Tensor, kernel: str) -> bool:
    if choose_kernel(kernel, x.device) != "numba" or not x.is_cpu or torch.is_autocast_enabled("cpu"):
        return False
    return x.dtype == torch.float32 and x.shape[-1] <= WIDEST and not torch.compiler.is_compiling()


def gated_scan(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    A: Tensor,
    D: Tensor,
    *,
    keep_size: bool,
    reverse: bool = False,
    last: int | None = None,
    delay: Tensor | None = None,
    kernel: str = "auto",
) -> Tensor:
    """Normalise tokens, project them to u, delta, B, z and C, and scan them along axis 1.

    The scan is a polynomial of high degree in its input, so without a norm one spike overflows a few scans in a row.

    Args:
        x: (outer, length, [inner,] dim).
        weight: (3 dim + 2 states, dim), and `bias` likewise.
        A: (dim, states), and `D` (dim,), as in `selective_scan`.
        keep_size: divide a token by its size and multiply u by it again, so that the output grows in proportion to
            the input. Otherwise the norm is a layer norm, which erases the size.
        reverse: scan from the end.
        last: return only this many steps: those that are scanned last.
        delay: (outer, length, [inner,] 1), added to delta. It gets no gradient.
    """
    if _fuses(x, kernel):
        floor = SIZE_FLOOR if keep_size else LAYER_NORM_FLOOR
        return _kernels().Scan(keep_size, floor, reverse, last or x.shape[1], delay)(x, weight, bias, A, D)
    dim, states = A.shape
    if keep_size:
        if torch.is_autocast_enabled("cpu"):  # the projection will round it anyway, and half the bytes are faster
            x = x.to(torch.get_autocast_dtype("cpu"))
        size = ((x * x).sum(-1, keepdim=True) / dim + SIZE_FLOOR).sqrt()
        projected = linear(x * size.reciprocal(), weight, bias)
    else:
        projected = linear(layer_norm(x, (dim,), eps=LAYER_NORM_FLOOR), weight, bias)
    u, delta, B, z, C = projected.split([dim, dim, states, dim, states], dim=-1)
    if keep_size:
        u = u * size.to(u.dtype)
    if delay is not None:
        delta = delta + delay.to(delta.dtype)
    y = selective_scan(u, delta, A, B, C, D, z, reverse=reverse, kernel=kernel)
    if last is None:
        return y
    return y[:, :last] if reverse else y[:, -last:]


def two_layers(x: Tensor, weights: tuple[Tensor, Tensor, Tensor, Tensor], kernel: str = "auto") -> Tensor:
    """A linear layer, a ReLU and another, on the last axis. `weights` are each layer's weight and bias."""
    if _fuses(x, kernel):
        return _kernels().TwoLayers()(x, *weights)
    return linear(linear(x, *weights[:2]).relu(), *weights[2:])


def circular_filter(x: Tensor, taps: Tensor, kernel: str = "auto") -> Tensor:
    """iFFT(FFT(x) FFT(taps)) along the length, for `x` (rows, length, dim) and `taps` (length, dim).

    That is a circular convolution. At these lengths the plain sum is faster, and it exports to ONNX.
    """
    if choose_kernel(kernel, x.device) == "numba" and x.is_cpu and x.dtype == torch.float32:
        return _kernels().Filter()(x, taps)
    time = torch.arange(len(taps), device=x.device)
    circulant = taps.T[:, (time - time[:, None]) % len(taps)]
    # Flattening makes the gradient contiguous too. Otherwise torch multiplies it one channel at a time.
    by_channel = (x.permute(2, 0, 1).contiguous() @ circulant.contiguous()).flatten()
    return by_channel.view(x.shape[2], -1).T.contiguous().view_as(x)
