"""A residual ReLU MLP over (window, series) rows, with its linear parts multiplied out.

Between ReLUs the network is linear, so each block's first layer and the head (together, the *readers*) see

    pre = [x, earlier blocks' activations] @ weights + node_bias[series] + window_bias[window]

What is in brackets are the *sources*. The products of weights are formed here, once a step and not once a row, and
`mlp_rows.py` does the rest. The function and its gradients are the plain form's.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

KERNEL_GAIN = 2  # a multiplication in the fused kernel takes about half the time of one in the plain form
LARGE_PRODUCT = 2**26  # multiplications. Smaller products of weights are not worth a conversion to bfloat16.


class Affine(NamedTuple):
    weight: Tensor  # (out, in)
    bias: Tensor


class _Term(NamedTuple):
    """`target[top:, reader:] += scale * factor @ readers[reader:, column:].T`, as far as the factor reaches."""

    target: int  # 0 for the weights, 1 for the biases by series and by window, 2 for the bias that all rows share
    top: int
    reader: int
    column: int
    scale: float = 1.0


def folded_sizes(width: int, layers: int, outputs: int) -> tuple[int, int]:
    """The number of readers, and of the weights that join activations to them."""
    return layers * width + outputs, width * (width * layers * (layers - 1) // 2 + layers * outputs)


def folding_pays(rows: int, inputs: int, embed: int, width: int, layers: int, outputs: int) -> bool:
    """Compare multiplications. Few rows, very many layers or a narrow waist are cheaper in the plain form."""
    readers, links = folded_sizes(width, layers, outputs)
    folded = rows * (inputs * readers + links) / KERNEL_GAIN + readers * embed * inputs + links * width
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
    """(window, series, inputs) to (window, series, outputs), on the CPU. Under autocast, rows are in bfloat16.

    The first hidden state is `x @ embedding.T` in its leading columns, plus parts that depend on the series alone or
    on the window alone, each given as (first column, values). A part with one row holds for all.
    """
    from sensorcast.ops.mlp_rows import rows_for

    (windows, nodes, inputs), (outputs, width) = x.shape, head.weight.shape
    if inputs != embedding.shape[1]:
        raise ValueError(f"The embedding reads {embedding.shape[1]} inputs, not {inputs}.")
    half = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") == torch.bfloat16
    kernel = rows_for(nodes, inputs, width, len(blocks), outputs, half)
    terms, factors = [_Term(0, 0, 0, 0)], [embedding]
    for index, (_, second) in enumerate(blocks):
        top, later = kernel.layout.inputs + index * kernel.width, (index + 1) * kernel.width
        terms += [_Term(0, top, later, 0, 1 / (1 - dropout) if dropout < 1 else 0.0), _Term(2, 0, later, 0)]
        factors += second
    for parts, top, count in ((per_node, 0, nodes), (per_window, nodes, windows)):
        for column, part in parts:
            if len(part) not in (1, count):
                raise ValueError(f"An identity has {len(part)} rows, and the input needs {count}.")
            terms.append(_Term(1, top, 0, column) if len(part) > 1 else _Term(2, 0, 0, column))
            factors.append(part.float())
    firsts = [tensor for affine in (*(first for first, _ in blocks), head) for tensor in affine]
    with torch.autocast("cpu", enabled=False):
        return _Folded.apply(kernel, terms, dropout, torch.is_grad_enabled(), x.float(), *factors, *firsts)


def _stacked(parts: Sequence[Tensor], step: int, rows: int) -> Tensor:
    """The parts `step` rows apart, with zeros between."""
    pieces = []
    for index, part in enumerate(parts):
        gap = (step if index + 1 < len(parts) else rows - index * step) - part.shape[0]
        pieces += [part, part.new_zeros(gap, *part.shape[1:])] if gap else [part]
    return torch.cat(pieces)


def _by_rows(term: _Term, factor: Tensor) -> Tensor:
    """A factor as a matrix whose columns are those of the hidden state."""
    return factor.T if term.target == 0 else factor if factor.ndim == 2 else factor[None]


def _multiply(total: Tensor, left: Tensor, right: Tensor, scale: float, half: bool) -> None:
    if half and total.numel() * right.shape[0] >= LARGE_PRODUCT:
        total.add_(left.bfloat16() @ right.bfloat16(), alpha=scale)
    else:
        total.addmm_(left, right, alpha=scale)


class _Folded(torch.autograd.Function):
    """One node for the whole network: with few series, autograd's own work on the folding would take most of a step."""

    @staticmethod
    def forward(
        ctx: Any, kernel: Any, terms: Sequence[_Term], dropout: float, keep: bool, x: Tensor, *tensors: Tensor
    ) -> Tensor:
        (windows, nodes, _), layout = x.shape, kernel.layout
        factors, firsts = tensors[: len(terms)], tensors[len(terms) :]
        readers, shared = (_stacked(firsts[at::2], kernel.width, layout.readers) for at in (0, 1))
        weights, biases = x.new_zeros(layout.sources, layout.readers), x.new_zeros(nodes + windows, layout.readers)
        targets = weights, biases, shared[None]
        for term, factor in zip(terms, factors, strict=True):
            left = _by_rows(term, factor)
            total = targets[term.target][term.top : term.top + left.shape[0], term.reader :]
            right = readers[term.reader :, term.column : term.column + left.shape[1]]
            _multiply(total, left, right.T, term.scale, kernel.half)
        biases[nodes:] += shared
        out, slabs = kernel.forward(x, weights, biases, len(firsts[-1]), dropout, keep)
        ctx.save_for_backward(readers, weights, *factors, *slabs)
        ctx.kernel, ctx.terms, ctx.shape, ctx.heights = kernel, terms, x.shape, [len(bias) for bias in firsts[1::2]]
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        kernel, terms, (readers, weights, *rest) = ctx.kernel, ctx.terms, ctx.saved_tensors
        d_x = d_out.new_empty(ctx.shape) if ctx.needs_input_grad[4] else None
        d_weights, d_biases = kernel.backward(d_out, weights, rest[len(terms) :], d_x)
        d_shared, d_readers, grads = d_biases[ctx.shape[1] :].sum(0), torch.zeros_like(readers), []
        targets = d_weights, d_biases, d_shared[None]
        for term, factor in zip(terms, rest, strict=False):
            grads.append(factor.new_zeros(factor.shape))
            left = _by_rows(term, factor)
            d_total = targets[term.target][term.top : term.top + left.shape[0], term.reader :]
            read = slice(term.reader, None), slice(term.column, term.column + left.shape[1])
            _multiply(_by_rows(term, grads[-1]), d_total, readers[read], term.scale, kernel.half)
            _multiply(d_readers[read], d_total.T, left, term.scale, kernel.half)
        for index, height in enumerate(ctx.heights):
            grads += [grad[index * kernel.width : index * kernel.width + height] for grad in (d_readers, d_shared)]
        return None, None, None, None, d_x, *grads
