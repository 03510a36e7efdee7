"""STID's residual blocks and head, in the plain form and through the folded one."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from sensorcast.errors import unknown
from sensorcast.ops.mlp import Affine, folded_mlp, folding_pays

Parts = Sequence[tuple[int, Tensor]]  # (first column of Z, values)


class Pointwise(nn.Conv2d):
    """A linear layer on the last axis, stored as the release's 1x1 convolution."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, kernel_size=1)

    def affine(self) -> Affine:
        assert self.bias is not None
        return Affine(self.weight.flatten(1), self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return functional.linear(input, *self.affine())


class Block(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.fc1, self.fc2, self.drop = Pointwise(width, width), Pointwise(width, width), nn.Dropout(dropout)

    def forward(self, z: Tensor) -> Tensor:
        return self.fc2(self.drop(self.fc1(z).relu())) + z  # equation 3


class Encoder(nn.Sequential):
    def __init__(self, width: int, layers: int, dropout: float, kernel: str) -> None:
        if kernel not in ("auto", "twin", "folded"):
            raise unknown("MODEL.PARAM.kernel", kernel, ("auto", "twin", "folded"))
        super().__init__(*(Block(width, dropout) for _ in range(layers)))
        self.width, self.dropout, self.kernel = width, dropout, kernel


def encode(
    x: Tensor, embedding: Tensor, per_node: Parts, per_window: Parts, encoder: Encoder, head: Pointwise
) -> Tensor:
    """(batch, series, inputs) to (batch, series, outputs). Z is the embedded `x` plus the given parts."""
    if encoder.kernel != "twin" and x.is_cpu and embedding.dtype == torch.float32:
        sizes = x.shape[2], len(embedding), encoder.width, len(encoder), head.out_channels
        if encoder.kernel == "folded" or folding_pays(x.shape[0] * x.shape[1], *sizes):
            blocks = [(block.fc1.affine(), block.fc2.affine()) for block in encoder.children()]  # type: ignore
            dropout = encoder.dropout if encoder.training else 0.0
            return folded_mlp(x, embedding, per_node, per_window, blocks, head.affine(), dropout)

    def placed(column: int, part: Tensor) -> Tensor:
        return functional.pad(part, (column, encoder.width - column - part.shape[-1]))

    z = placed(0, x @ embedding.T)
    for parts, axis in ((per_node, 0), (per_window, 1)):
        if parts:
            z = z + sum((placed(*part) for part in parts[1:]), placed(*parts[0])).unsqueeze(axis)
    return head(encoder(z))  # equation 4
