"""One level of TSSM: the three scans and their fusion (equations 5 to 11).

Tokens are (variable, year, batch, time, dim). Along `time`, year h holds its own look-back O_h and then the future of
the year before, F_{h-1}: all that equation 2 lets it add to the years before it. Nothing moves back along `year`.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from .layers import MLP, SSM, Fusion
from .settings import TSSMSettings

Pair = tuple[Tensor, Tensor]  # of the look-back and of the future
HEAD_PATCHES = 2  # equation 12 puts one at each end of a sequence


def _scan(s: TSSMSettings) -> SSM:
    return SSM(s.dim, s.states, s.keep_size, s.kernel)


def running_average(x: Tensor, present: Tensor) -> Tensor:
    """Avg-h along axis 1, over each year and those before it. The mean of all years would hold the answers."""
    so_far = torch.ones(x.shape[1], x.shape[1], dtype=x.dtype, device=x.device).tril()  # faster than cumsum
    totals = torch.bmm(so_far.expand(x.shape[0], -1, -1), (x * present).flatten(2)).view_as(x)
    return totals * present.cumsum(1).clamp(min=1).reciprocal()


class HistoricalScan(nn.Module):
    def __init__(self, s: TSSMSettings) -> None:
        super().__init__()
        self.evolution = _scan(s)
        self.anomaly = _scan(s)
        self.mlp = MLP(s.dim, s.dim, s.kernel)

    def extremes(self, x: Tensor, present: Tensor, years: int) -> Tensor:
        """f^e of equation 6: a scan over each year's distance from the average."""
        return self.anomaly((x - running_average(x, present)).abs(), present=present, last=years)

    def forward(self, x: Tensor, present: Tensor, years: int) -> Tensor:
        """Z^H of the last `years`, from `x` (variable, year, token, dim). `present` is 0 where a token is empty."""
        f_h = self.evolution(x, present=present, last=years)  # equation 5
        return self.mlp(f_h + self.extremes(x, present, years))  # equation 6


class TemporalScan(nn.Module):
    def __init__(self, s: TSSMSettings) -> None:
        super().__init__()
        self.forth = _scan(s)
        self.back = _scan(s)
        self.mlp = MLP(s.dim, s.dim, s.kernel)

    def forward(self, x: Tensor, condition: Tensor | None = None) -> Tensor:
        """Equation 8 on (sequence, time, dim). With a condition it is equation 9: only the forward scan reads it."""
        whole = x if condition is None else torch.cat([condition, x], dim=1)
        forth = self.forth(whole, last=x.shape[1])
        return self.mlp(forth + self.back(x, reverse=True))


def _with_heads(x: Tensor, past: int, heads: Pair) -> Tensor:
    """Equation 12: a head patch at both ends of the look-back, and another at both ends of the future."""
    lookback, future = x.split([past, x.shape[1] - past], dim=1)
    return torch.cat([heads[0], lookback, heads[0], heads[1], future, heads[1]], dim=1)


def _reorder(x: Tensor, order: Tensor) -> Tensor:
    """Put each sample's variables in its own order. `x` is (variable, year, batch, ...), `order` (variable, batch)."""
    _, years, samples = x.shape[:3]
    within = torch.arange(years * samples, device=x.device).view(years, samples)
    rows = order[:, None] * (years * samples) + within
    return x.flatten(0, 2).index_select(0, rows.flatten()).view_as(x)


class TriaxialBlock(nn.Module):
    def __init__(self, s: TSSMSettings, past: int, future: int) -> None:
        """`past` and `future` are the numbers of tokens at the finest level."""
        super().__init__()
        self.two_way = s.two_way
        self.historical = HistoricalScan(s) if "H" in s.branches else None
        self.variable = _scan(s) if "V" in s.branches else None
        self.variable_mlp = MLP(s.dim, s.dim, s.kernel) if "V" in s.branches else None
        self.temporal = nn.ModuleList([TemporalScan(s), TemporalScan(s)] if "T" in s.branches else [])
        self.modulation = None if "T" in s.branches else MLP(s.dim, 2 * s.dim, s.kernel)
        self.fuse_past = Fusion(s.dim, past + HEAD_PATCHES, s.kernel)
        self.fuse_future = Fusion(s.dim, future + HEAD_PATCHES, s.kernel)

    def across_variables(self, x: Tensor, order: Tensor | None) -> Tensor:
        """Z^V of equation 7. No other part depends on the variables' order, so equation 1's shuffle is done here."""
        assert self.variable is not None and self.variable_mlp is not None
        rows = (x if order is None else _reorder(x, order)).flatten(1, 3)[None]
        scanned = self.variable(rows, reverse=True)
        if self.two_way:
            scanned = scanned + self.variable(rows)
        z_v = self.variable_mlp(scanned).view_as(x)
        return z_v if order is None else _reorder(z_v, order.argsort(0))

    def forward(self, tokens: Tensor, z_h: Tensor | None, past: int, heads: Pair | None, order: Tensor | None) -> Pair:
        """Z_O and Z_F, each (sequence, time, dim). A sequence is one variable in one year of one sample.

        Args:
            tokens: (variable, year, batch, time, dim), of the years that are forecast.
            z_h: what `historical` made of them and the years before, in the same shape.
            past: how many tokens are look-back.
            heads: the coarser level's head patches, each (sequence, 1, dim).
            order: (variable, batch), each sample's shuffled variables.
        """
        x = tokens.flatten(0, 2)
        residual = x if z_h is None else x + z_h.flatten(0, 2)
        if heads is not None:  # they skip the historical scan, where they would show a year its own future
            x, residual = _with_heads(x, past, heads), _with_heads(residual, past, heads)
            past += HEAD_PATCHES
        if self.variable is not None:
            by_variable = x.view(*tokens.shape[:3], *x.shape[1:])
            residual = residual + self.across_variables(by_variable, order).flatten(0, 2)

        lengths = [past, x.shape[1] - past]
        x_o, x_f = x.split(lengths, dim=1)
        residual_o, residual_f = residual.split(lengths, dim=1)
        if self.modulation is None:
            z_o = self.fuse_past(residual_o + self.temporal[0](x_o))  # equation 8
            z_f = self.fuse_future(residual_f + self.temporal[1](x_f, z_o))  # equations 9 and 10
        else:
            z_o = self.fuse_past(residual_o)
            pooled = layer_norm(z_o.mean(1, keepdim=True), z_o.shape[-1:])
            scale, shift = self.modulation(pooled).chunk(2, dim=-1)
            z_f = self.fuse_future(residual_f * (1 + scale) + shift)
        return (z_o, z_f) if heads is None else (z_o[:, 1:-1], z_f[:, 1:-1])
