"""The parts that TSSM's equations name: SSM, MLP, Fus and Upscale."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from sensorcast.ops.linear import Linear, linear
from sensorcast.ops.scan import selective_scan

SKIPPED = -30.0  # added to a step size before softplus, it leaves the state as it was


class SSM(nn.Module):
    """Mamba's gated selective scan along axis 1. It has no output projection: an MLP always follows."""

    def __init__(self, dim: int, states: int, kernel: str) -> None:
        super().__init__()
        self.sizes, self.kernel = [dim, dim, states, dim, states], kernel
        self.project = Linear(dim, sum(self.sizes))  # u, delta, B, z, C
        self.A_log = nn.Parameter(torch.arange(1.0, states + 1).log().repeat(dim, 1))
        self.D = nn.Parameter(torch.ones(dim))
        with torch.no_grad():  # sequences are short, so steps start larger than Mamba's, and the gate starts open
            _, delta, B, z, C = self.project.bias.split(self.sizes)
            delta.copy_(torch.empty(dim).uniform_(math.log(0.02), math.log(0.7)).exp().expm1().log())
            z.fill_(1.0), B.fill_(0.5), C.fill_(0.5)

    def forward(self, x: Tensor, reverse: bool = False, present: Tensor | None = None, last: bool = False) -> Tensor:
        """(outer, length, [inner,] dim), or only its `last` step. Steps where `present` is 0 are passed over."""
        # The scan is a polynomial of high degree in its input, so without the norm one spike overflows a few of them.
        x = layer_norm(x, x.shape[-1:])
        if last:  # the state needs u, delta and B. The other two only read it out.
            weights, biases = (one.split(sum(self.sizes[:3])) for one in (self.project.weight, self.project.bias))
            u, delta, B = linear(x, weights[0], biases[0]).split(self.sizes[:3], dim=-1)
            z, C = linear(x[:, -1:], weights[1], biases[1]).split(self.sizes[3:], dim=-1)
            z, C = z.expand_as(u), C.expand_as(B)
        else:
            u, delta, B, z, C = self.project(x).split(self.sizes, dim=-1)
        if present is not None:
            delta = delta + SKIPPED * (1 - present)
        y = selective_scan(u, delta, -self.A_log.exp(), B, C, self.D, z, reverse=reverse, kernel=self.kernel)
        return y[:, -1:] if last else y


def mlp(dim: int, outputs: int | None = None) -> nn.Sequential:
    return nn.Sequential(Linear(dim, dim), nn.ReLU(), Linear(dim, outputs or dim))


class Fusion(nn.Module):
    """Equation 11, on (sequence, time, dim)."""

    def __init__(self, dim: int, longest: int) -> None:
        super().__init__()
        self.mlp, self.modulator = mlp(dim), mlp(dim)
        self.filter = nn.Parameter(torch.eye(longest, 1).repeat(1, dim))  # starts as the identity

    def forward(self, u: Tensor) -> Tensor:
        u = u + self.mlp(u)
        # iFFT(FFT(u) FFT(F)) is a circular convolution. At these lengths a matrix is faster, and it exports to ONNX.
        time = torch.arange(u.shape[1], device=u.device)
        circulant = self.filter.T[:, (time - time[:, None]) % u.shape[1]]
        # Flattening makes the gradient contiguous too. Otherwise torch multiplies it one channel at a time.
        by_channel = (u.permute(2, 0, 1).contiguous() @ circulant.contiguous()).flatten()
        u_f = by_channel.view(u.shape[2], -1).T.contiguous().view_as(u)
        return u_f * (2 * self.modulator(u_f.mean(1, keepdim=True)).sigmoid())


def interpolation(known: np.ndarray, wanted: np.ndarray) -> Tensor:
    """(wanted, known): the matrix of linear interpolation between places on a line."""
    return torch.tensor(np.array([np.interp(wanted, known, row) for row in np.eye(len(known))]).T, dtype=torch.float32)
