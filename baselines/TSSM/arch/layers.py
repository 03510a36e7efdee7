"""The parts that TSSM's equations name: SSM, MLP, Fus and Upscale."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from sensorcast.ops.fused import circular_filter, gated_scan, two_layers

SKIPPED = -30.0  # added to a step size before softplus, it leaves the state as it was
FIRST_STEP_SIZES = (0.02, 0.7)  # sequences are short, so steps start larger than Mamba's


class SSM(nn.Module):
    """Mamba's gated selective scan along axis 1. It has no output projection: an MLP always follows.

    With `keep_size`, a token ten times larger gives an output about ten times larger. Otherwise it gives the same.
    """

    def __init__(self, dim: int, states: int, keep_size: bool, kernel: str) -> None:
        super().__init__()
        self.keep_size, self.kernel = keep_size, kernel
        sizes = [dim, dim, states, dim, states]
        self.project = nn.Linear(dim, sum(sizes))
        self.A_log = nn.Parameter(torch.arange(1.0, states + 1).log().repeat(dim, 1))
        self.D = nn.Parameter(torch.ones(dim))
        if keep_size:  # the weights have the same shapes either way, so this stops them from loading into the other
            self.register_buffer("keeps_size", torch.tensor(True))
        with torch.no_grad():
            _, delta, B, z, C = self.project.bias.split(sizes)
            step_sizes = torch.empty(dim).uniform_(*map(math.log, FIRST_STEP_SIZES)).exp()
            delta.copy_(step_sizes.expm1().log())  # the inverse of softplus
            z.fill_(1.0)  # the gate starts open
            B.fill_(0.5)
            C.fill_(0.5)

    def forward(
        self, x: Tensor, reverse: bool = False, present: Tensor | None = None, last: int | None = None
    ) -> Tensor:
        """Scan `x` (outer, length, [inner,] dim), passing over steps where `present` is 0. Keep the `last` steps."""
        weights = self.project.weight, self.project.bias, -self.A_log.exp(), self.D
        delay = None if present is None else SKIPPED * (1 - present)
        return gated_scan(
            x, *weights, keep_size=self.keep_size, reverse=reverse, last=last, delay=delay, kernel=self.kernel
        )


class MLP(nn.Sequential):
    """Two layers with a ReLU between, run as one operation."""

    def __init__(self, dim: int, outputs: int, kernel: str) -> None:
        super().__init__(nn.Linear(dim, dim), nn.ReLU(), nn.Linear(dim, outputs))
        self.kernel = kernel

    def forward(self, input: Tensor) -> Tensor:
        first, _, second = self
        return two_layers(input, (first.weight, first.bias, second.weight, second.bias), self.kernel)  # type: ignore[arg-type]


class PerVariable(nn.Module):
    """A linear layer with weights of its own for each variable, so that content tells variables apart."""

    def __init__(self, variables: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(variables, inputs, outputs).uniform_(-1, 1) / inputs**0.5)
        self.bias = nn.Parameter(torch.empty(variables, 1, outputs).uniform_(-1, 1) / inputs**0.5)

    def forward(self, x: Tensor) -> Tensor:
        """(variable, ..., inputs) to (variable, ..., outputs)."""
        y = torch.baddbmm(self.bias, x.flatten(1, -2), self.weight)
        return y.view(*x.shape[:-1], y.shape[-1])


class Fusion(nn.Module):
    """Equation 11, on (sequence, time, dim)."""

    def __init__(self, dim: int, longest: int, kernel: str) -> None:
        super().__init__()
        self.kernel = kernel
        self.mlp = MLP(dim, dim, kernel)
        self.modulator = MLP(dim, dim, kernel)
        self.filter = nn.Parameter(torch.eye(longest, 1).repeat(1, dim))  # starts as the identity

    def forward(self, u: Tensor) -> Tensor:
        u = u + self.mlp(u)
        u_f = circular_filter(u, self.filter[: u.shape[1]], self.kernel)
        return u_f * (2 * self.modulator(u_f.mean(1, keepdim=True)).sigmoid())


def interpolation(known: np.ndarray, wanted: np.ndarray) -> Tensor:
    """(wanted, known): the matrix of linear interpolation between places on a line."""
    return torch.tensor(np.array([np.interp(wanted, known, row) for row in np.eye(len(known))]).T, dtype=torch.float32)
