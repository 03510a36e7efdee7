"""A residual ReLU MLP over (window, series) rows, with its linear parts multiplied out.

Between ReLUs the network is linear, so each block's first layer and the head (together, the *readers*) see

    pre = x @ input_weight.T + node_bias[series] + window_bias[window] + sum over earlier blocks of hidden @ link.T

Those products of weights are formed once a step, not once a row. The function and its gradients are the plain form's.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

BLOCK_ROWS = 1024  # enough for an efficient matrix product, few enough to stay in cache


class Affine(NamedTuple):
    weight: Tensor  # (out, in)
    bias: Tensor


def folding_pays(rows: int, inputs: int, embed: int, width: int, layers: int, outputs: int) -> bool:
    """Compare multiplications. Few rows, or very many layers, are cheaper in the plain form."""
    readers = layers * width + outputs
    links = width * (width * layers * (layers - 1) // 2 + layers * outputs)
    folded = rows * (inputs * readers + links) + readers * embed * inputs + links * width
    return folded < rows * (inputs * embed + 2 * layers * width * width + width * outputs)


def folded_mlp(
    x: Tensor,
    embedding: Tensor,
    per_node: Sequence[tuple[int, Tensor]],
    per_window: Sequence[tuple[int, Tensor]],
    blocks: Sequence[tuple[Affine, Affine]],
    head: Affine,
    dropout: float,
) -> Tensor:
    """(window, series, inputs) to (window, series, outputs), on the CPU.

    The first hidden state is `x @ embedding.T` in its leading columns, plus parts that depend on the series alone or
    on the window alone, each given as (first column, values).
    """
    (windows, nodes, _), width = x.shape, head.weight.shape[1]
    readers = torch.cat([*(first.weight for first, _ in blocks), head.weight])
    later = [readers[(index + 1) * width :] for index in range(len(blocks))]
    links = [reader @ second.weight / (1 - dropout) for reader, (_, second) in zip(later, blocks, strict=True)]
    input_weight = readers[:, : len(embedding)] @ embedding

    def read(parts: Sequence[tuple[int, Tensor]], start: Tensor) -> Tensor:
        return sum((part.float() @ readers[:, at : at + part.shape[-1]].T for at, part in parts), start)

    with torch.autocast("cpu", enabled=False):  # biases are small, and are added in float32
        bias = torch.cat([*(first.bias for first, _ in blocks), head.bias])
        for reader, (_, second) in zip(later, blocks, strict=True):
            bias = bias + torch.nn.functional.pad(reader @ second.bias, (len(bias) - len(reader), 0))
        node_bias = read(per_node, bias.expand(nodes, -1)).contiguous()
        window_bias = read(per_window, bias.new_zeros(windows, len(bias)))
        rows = x.to(input_weight.dtype).reshape(windows * nodes, -1)
        out = _Rows.apply(rows, node_bias, window_bias, dropout, torch.is_grad_enabled(), input_weight, *links)
    return out.view(windows, nodes, -1) + node_bias[:, -out.shape[1] :] + window_bias[:, None, -out.shape[1] :]


def _bits(tensor: Tensor) -> np.ndarray:
    """NumPy has no bfloat16, so the kernels take its bits."""
    tensor = tensor.detach()
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


class _Rows(torch.autograd.Function):
    """The work per row, block by block. One buffer holds every reader's input, and then its activation in place."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, node_bias: Tensor, window_bias: Tensor, dropout: float, keep: bool, *weights: Tensor
    ) -> Tensor:
        from sensorcast.ops import mlp_numba
        from sensorcast.ops.threads import match_torch_threads

        match_torch_threads()
        input_weight, *links = weights
        width = links[0].shape[1]
        out = x.new_empty(len(x), len(links[-1]), dtype=torch.float32)
        seed = int(torch.randint(2**62, ())) if dropout else 0
        biases, buffers = (_bits(node_bias), _bits(window_bias)), []
        for first in range(0, len(x), BLOCK_ROWS):
            buffer = x[first : first + BLOCK_ROWS] @ input_weight.T
            bits = _bits(buffer)
            for index, link in enumerate(links):
                start, stop = index * width, (index + 1) * width
                mlp_numba.activate(bits, *biases, first, start, stop, int(dropout * 2**31), seed)
                buffer[:, stop:].addmm_(buffer[:, start:stop], link.T)
            out[first : first + BLOCK_ROWS] = buffer[:, -out.shape[1] :]
            if keep:
                buffers.append(buffer)
        ctx.save_for_backward(x, *weights, *buffers)
        ctx.layers, ctx.bias_shapes = len(links), (node_bias.shape, window_bias.shape)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        from sensorcast.ops import mlp_numba

        x, input_weight, *rest = ctx.saved_tensors
        links, buffers = rest[: ctx.layers], rest[ctx.layers :]
        width = links[0].shape[1]
        d_node, d_window = (torch.zeros(shape) for shape in ctx.bias_shapes)
        d_input, *d_links = (torch.zeros(weight.shape) for weight in (input_weight, *links))
        d_x = torch.empty_like(x) if ctx.needs_input_grad[0] else None
        scratch = torch.empty_like(buffers[0])
        sums = d_node.numpy(), d_window.numpy()
        for first, buffer in zip(range(0, len(x), BLOCK_ROWS), buffers, strict=True):
            rows, grad = slice(first, first + BLOCK_ROWS), scratch[: len(buffer)]
            grad[:, -d_out.shape[1] :] = d_out[rows]
            bits = _bits(grad), _bits(buffer)
            for index in reversed(range(ctx.layers)):
                start, stop = index * width, (index + 1) * width
                _accumulate(d_links[index], grad[:, stop:].T, buffer[:, start:stop])
                grad[:, start:stop].addmm_(grad[:, stop:], links[index], beta=0)
                mlp_numba.gate(*bits, *sums, first, start, stop)
            _accumulate(d_input, grad.T, x[rows])
            if d_x is not None:
                torch.mm(grad, input_weight, out=d_x[rows])
        return d_x, d_node, d_window, None, None, d_input, *d_links


def _accumulate(total: Tensor, left: Tensor, right: Tensor) -> None:
    if left.dtype == total.dtype:
        total.addmm_(left, right)
    else:  # blocks are summed in float32
        total += left @ right
