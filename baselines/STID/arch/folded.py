"""The fast path on a CPU: STID's layers, handed to the kernel of `sensorcast.ops.mlp`."""

from collections.abc import Sequence

import torch
from torch import Tensor

from sensorcast.ops.mlp import folded_mlp, folding_pays

from .encoder import Encoder, Pointwise

Parts = Sequence[tuple[int, Tensor]]  # for each, its first column in Z and its values


def folds(x: Tensor, embedding: Tensor, encoder: Encoder, head: Pointwise) -> bool:
    """Whether the kernel can take (batch, series, inputs) `x` through these layers, and should."""
    if encoder.kernel == "twin" or not x.is_cpu or embedding.dtype != torch.float32:
        return False
    batch, series, inputs = x.shape
    sizes = inputs, len(embedding), encoder.width, len(encoder), head.out_channels
    return encoder.kernel == "folded" or folding_pays(batch * series, *sizes)


def folded(
    x: Tensor, embedding: Tensor, per_node: Parts, per_window: Parts, encoder: Encoder, head: Pointwise
) -> Tensor:
    """`head(encoder(z))`, where Z is `x @ embedding.T` plus parts that depend on the series or the window alone."""
    blocks = [(block.fc1.affine(), block.fc2.affine()) for block in encoder.children()]  # type: ignore
    dropout = encoder.dropout if encoder.training else 0.0
    return folded_mlp(x, embedding, per_node, per_window, blocks, head.affine(), dropout)


def folded_stid(
    inputs: Tensor,
    calendar: Tensor,
    identities: Sequence[Tensor],
    embedding: Pointwise,
    encoder: Encoder,
    head: Pointwise,
) -> Tensor | None:
    """What `STID.forward` returns, or None where its plain form should run."""
    x = inputs.transpose(1, 2)
    weight, bias = embedding.affine()
    weight = weight.view(len(weight), inputs.shape[1], -1)  # (H's width, step, channel)
    if not folds(x, weight, encoder, head):
        return None

    # The calendar channels are the same for every series, so their share of H is found once for each window.
    shared = bias[None]
    if calendar.shape[2]:
        shared = shared + calendar.flatten(1).to(weight.dtype) @ weight[..., 1:].flatten(1).T
    per_node = []
    per_window = [(0, shared)]
    column = len(weight)
    for identity in identities:
        if identity.shape[1] > 1:
            per_node.append((column, identity.squeeze(0)))
        else:
            per_window.append((column, identity.squeeze(1)))
        column += identity.shape[2]
    return folded(x, weight[..., 0], per_node, per_window, encoder, head).transpose(1, 2)
