"""The parts that TSSM's equations name: SSM, MLP, Fus and Upscale."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from sensorcast.ops.scan import selective_scan

SKIPPED = -30.0  # added to a step size before softplus, it leaves the state as it was


class SSM(nn.Module):
    """Mamba's gated selective scan along axis 1. It has no output projection: an MLP always follows."""

    def __init__(self, dim: int, states: int, kernel: str) -> None:
        super().__init__()
        self.sizes, self.kernel = [dim, dim, dim, states, states], kernel
        self.project = nn.Linear(dim, sum(self.sizes))  # u, delta, z, B, C
        self.A_log = nn.Parameter(torch.arange(1.0, states + 1).log().repeat(dim, 1))
        self.D = nn.Parameter(torch.ones(dim))
        with torch.no_grad():  # sequences are short, so steps start larger than Mamba's, and the gate starts open
            _, delta, z, B, C = self.project.bias.split(self.sizes)
            delta.copy_(torch.empty(dim).uniform_(math.log(0.02), math.log(0.7)).exp().expm1().log())
            z.fill_(1.0), B.fill_(0.5), C.fill_(0.5)

    def forward(self, x: Tensor, reverse: bool = False, present: Tensor | None = None) -> Tensor:
        """(outer, length, [inner,] dim). Steps where `present` is 0 are passed over."""
        # The scan is a polynomial of high degree in its input, so without the norm one spike overflows a few of them.
        u, delta, z, B, C = self.project(layer_norm(x, x.shape[-1:])).split(self.sizes, dim=-1)
        if present is not None:
            delta = delta + SKIPPED * (1 - present)
        return selective_scan(u, delta, -self.A_log.exp(), B, C, self.D, z, reverse=reverse, kernel=self.kernel)


def mlp(dim: int, outputs: int | None = None) -> nn.Sequential:
    return nn.Sequential(nn.Linear(dim, dim), nn.ReLU(inplace=True), nn.Linear(dim, outputs or dim))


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
        circulant = self.filter[(time[:, None] - time) % u.shape[1]]
        u_f = torch.einsum("mtd,std->msd", u, circulant).contiguous()
        return u_f * (2 * self.modulator(u_f.mean(1, keepdim=True)).sigmoid())


def interpolation(known: np.ndarray, wanted: np.ndarray) -> Tensor:
    """(wanted, known): the matrix of linear interpolation between places on a line."""
    return torch.tensor(np.array([np.interp(wanted, known, row) for row in np.eye(len(known))]).T, dtype=torch.float32)
