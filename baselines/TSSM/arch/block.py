"""One level of TSSM: the three scans and their fusion (equations 5 to 10).

Tokens are (batch, variable, year, time, dim). Along `time`, year h holds its own look-back O_h and then the future of
the year before, F_{h-1}: all that equation 2 lets it add to the years before it. Nothing moves back along `year`.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, pad

from .layers import SSM, Fusion, mlp

Pair = tuple[Tensor, Tensor]  # of the look-back and of the future
LAST_YEAR, TARGET_YEARS = slice(-1, None), slice(1, None)


def running_average(x: Tensor, present: Tensor) -> Tensor:
    """Avg-h along axis 1, over each year and those before it. The mean of all years would hold the answers."""
    so_far = torch.ones(x.shape[1], x.shape[1], dtype=x.dtype, device=x.device).tril()  # faster than cumsum
    return (so_far @ (x * present).flatten(2)).view_as(x) * present.cumsum(1).clamp(min=1).reciprocal()


class HistoricalScan(nn.Module):
    def __init__(self, dim: int, states: int, kernel: str) -> None:
        super().__init__()
        self.evolution, self.anomaly, self.mlp = SSM(dim, states, kernel), SSM(dim, states, kernel), mlp(dim)

    def forward(self, x: Tensor, present: Tensor, years: slice) -> Tensor:
        last = years == LAST_YEAR
        f_h = self.evolution(x, present=present, last=last)  # equation 5
        f_e = self.anomaly((x - running_average(x, present)).abs(), present=present, last=last)  # equation 6
        return self.mlp((f_h + f_e)[:, years])


class TemporalScan(nn.Module):
    def __init__(self, dim: int, states: int, kernel: str) -> None:
        super().__init__()
        self.forth, self.back, self.mlp = SSM(dim, states, kernel), SSM(dim, states, kernel), mlp(dim)

    def forward(self, x: Tensor, condition: Tensor | None = None) -> Tensor:
        """Equation 8. With a condition it is equation 9: only the forward scan reads the look-back."""
        forth = self.forth(x) if condition is None else self.forth(torch.cat([condition, x], 1))[:, -x.shape[1] :]
        return self.mlp(forth + self.back(x, reverse=True))


class TriaxialBlock(nn.Module):
    def __init__(self, dim: int, states: int, branches: str, patches: tuple[int, int], kernel: str) -> None:
        super().__init__()
        self.historical = HistoricalScan(dim, states, kernel) if "H" in branches else None
        self.variable = SSM(dim, states, kernel) if "V" in branches else None
        self.variable_mlp = mlp(dim) if "V" in branches else None
        self.temporal = nn.ModuleList(TemporalScan(dim, states, kernel) for _ in range(2 * ("T" in branches)))
        self.modulation = None if "T" in branches else mlp(dim, 2 * dim)
        self.fuse_past, self.fuse_future = (Fusion(dim, count + 2) for count in patches)

    def forward(self, tokens: Tensor, present: Tensor, past: int, heads: Pair | None, years: slice) -> Pair:
        """Z_O and Z_F of the chosen years, each (batch * variable * year, time, dim). `past` tokens are look-back."""
        variables, dim = tokens.shape[1], tokens.shape[-1]

        def parts(x: Tensor) -> list[Tensor]:
            return list(x.reshape(-1, x.shape[-2], dim).split([past, x.shape[-2] - past], dim=1))

        x = rest = parts(tokens[:, :, years])
        if heads is not None:  # equation 12
            x = rest = [torch.cat([head, part, head], dim=1) for head, part in zip(heads, x, strict=True)]
        if self.historical is not None:
            z_h = parts(self.historical(tokens.flatten(0, 1), present.flatten(0, 1), years))
            rest = [a + (b if heads is None else pad(b, (0, 0, 1, 1))) for a, b in zip(rest, z_h, strict=True)]
        if self.variable is not None and self.variable_mlp is not None:  # equation 7
            count = len(range(tokens.shape[2])[years])
            by_variable = (part.reshape(-1, variables, count * part.shape[1], dim) for part in x)
            z_v = (self.variable_mlp(self.variable(part, reverse=True)) for part in by_variable)
            rest = [a + b.view_as(a) for a, b in zip(rest, z_v, strict=True)]

        if self.modulation is None:
            z_o = self.fuse_past(rest[0] + self.temporal[0](x[0]))  # equation 8
            z_f = self.fuse_future(rest[1] + self.temporal[1](x[1], z_o))  # equations 9 and 10
        else:
            z_o = self.fuse_past(rest[0])
            scale, shift = self.modulation(layer_norm(z_o.mean(1, keepdim=True), (dim,))).chunk(2, dim=-1)
            z_f = self.fuse_future(rest[1] * (1 + scale) + shift)
        return (z_o, z_f) if heads is None else (z_o[:, 1:-1], z_f[:, 1:-1])
