"""STID's residual blocks."""

from torch import Tensor, nn
from torch.nn import functional

from sensorcast.errors import unknown
from sensorcast.ops.mlp import Affine

KERNELS = ("auto", "twin", "folded")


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
        self.fc1 = Pointwise(width, width)
        self.fc2 = Pointwise(width, width)
        self.drop = nn.Dropout(dropout)

    def forward(self, z: Tensor) -> Tensor:
        return self.fc2(self.drop(self.fc1(z).relu())) + z  # equation 3


class Encoder(nn.Sequential):
    """`layers` blocks in a row. `kernel` says whether `folded.py` may compute them in their place."""

    def __init__(self, width: int, layers: int, dropout: float, kernel: str) -> None:
        if kernel not in KERNELS:
            raise unknown("MODEL.PARAM.kernel", kernel, KERNELS)
        super().__init__(*(Block(width, dropout) for _ in range(layers)))
        self.width = width
        self.dropout = dropout
        self.kernel = kernel
