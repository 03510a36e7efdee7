"""STID+: STID's blocks, also given the same window as it was on past days and weeks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from sensorcast.data.clock import DAY
from sensorcast.data.scaling import fill_gaps
from sensorcast.data.shape import Shape
from sensorcast.models.settings import read_settings

from .encoder import Encoder, Pointwise
from .folded import folded, folds
from .stid import look_up

HARMONICS = 6
LONG_HORIZON = 25  # steps. Shorter ones do better without the direct weights.
DIRECT_GAIN = 4.0  # so that those few learn sooner, and decay less, than the rest
PLAIN_INPUTS = 192  # Adam moves every weight alike, so with more inputs than this each must count for less


@dataclass(frozen=True)
class STIDPlusSettings:
    num_nodes: int
    input_len: int
    output_len: int
    day_of_week_size: int
    fold: dict[str, int] = field(default_factory=dict)
    width: int = 128
    num_layer: int = 3
    dropout: float = 0.2
    kernel: str = "auto"


def averaging(fold: Mapping[str, int]) -> Tensor:
    """(weekday, summary, row): the latest row, each period's mean, the like days' mean, and last, that of all rows."""
    period = [name for name, rows in fold.items() for _ in range(rows)]
    lag = [rows - index for rows in fold.values() for index in range(rows)]
    table = []
    for today in range(7):
        groups = [[p == period[0] and k == 1 for p, k in zip(period, lag, strict=True)]]
        groups += [[p == name for p in period] for name in fold]
        if "day" in fold:  # weekdays with weekdays, and weekends with weekends
            groups.append(
                [p == "day" and ((today - k) % 7 < 5) == (today < 5) for p, k in zip(period, lag, strict=True)]
            )
        table.append([*groups, [True] * len(period)])
    return torch.tensor(table, dtype=torch.float32)


class STIDPlus(nn.Module):
    trains_in_bfloat16 = True
    gives_quantiles = True
    averaging: Tensor

    @staticmethod
    def sizes(shape: Shape) -> dict[str, Any]:
        lengths = {"num_nodes": shape.series, "input_len": shape.input_len, "output_len": shape.output_len}
        return lengths | {"day_of_week_size": shape.days, "fold": shape.fold}

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        self.settings = s = read_settings(STIDPlusSettings, config)
        self.unused_fields = () if s.fold else ("history", "history_mask", "times")
        self.register_buffer("averaging", averaging(s.fold) if s.fold else torch.zeros(7, 1, 0), False)
        summaries = self.averaging.shape[1] - 1
        self.embedding = Pointwise(s.input_len + 3 + summaries * (s.input_len + s.output_len + 1), s.width)
        self.node_emb = nn.Parameter(0.02 * torch.randn(s.num_nodes, s.width))
        self.day_in_week_emb = nn.Parameter(torch.zeros(s.day_of_week_size, s.width))
        self.time_in_day = nn.Linear(2 * HARMONICS, s.width, bias=False)
        self.encoder = Encoder(s.width, s.num_layer, s.dropout, s.kernel)
        self.head = Pointwise(s.width, 3 * s.output_len)  # the median and both spreads
        # At each lead, weights for the last value, the look-back's mean and each summary. Long horizons rest on them.
        self.direct = (
            nn.Parameter(torch.zeros(2 + summaries, s.output_len, 1)) if s.output_len >= LONG_HORIZON else None
        )
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def time_identity(self, time_of_day: Tensor) -> Tensor:
        angles = time_of_day[:, None] * (2 * math.pi * torch.arange(1, HARMONICS + 1, device=time_of_day.device))
        return self.time_in_day(torch.cat([angles.cos(), angles.sin()], dim=1))

    def _aligned(self, history: Tensor, mask: Tensor, now: Tensor, last: Tensor) -> list[Tensor]:
        """Each summary of the past rows, relative to the last value, and whether it has the next step."""
        weights = self.averaging[(now // DAY + 3) % 7]  # 1970 began on a Thursday
        total = weights @ history.flatten(2)  # gaps are zeros
        count = weights @ mask.flatten(2).to(total.dtype)
        shape = (-1, weights.shape[1], *history.shape[2:])
        mean, seen = (total / count.clamp(min=1)).view(shape), count.clamp(max=1).view(shape)
        # Where a summary has nothing, all rows stand in; where they have nothing, the last value does.
        stand_in = (mean[:, -1:] - last[:, None]) * seen[:, -1:] + last[:, None]
        filled = torch.addcmul(mean[:, :-1] - last[:, None], 1 - seen[:, :-1], stand_in)
        return [filled, 1 - seen[:, :-1, self.settings.input_len]]

    def forward(
        self,
        inputs: Tensor,
        inputs_mask: Tensor,
        inputs_timestamps: Tensor,
        times: Any = None,
        history: Any = None,
        history_mask: Any = None,
    ) -> dict[str, Tensor]:
        s = self.settings
        with torch.autocast(inputs.device.type, enabled=False):  # differences need all their digits
            gaps = 1 - inputs_mask.to(inputs.dtype)
            values = fill_gaps(inputs, inputs_mask)
            last = values[:, -1:]
            parts = [values - last, last, gaps[:, -1:], gaps.mean(1, keepdim=True)]
            if s.fold:
                aligned, absent = self._aligned(history, history_mask, times[:, s.input_len], last)
                parts += [aligned.flatten(1, 2), absent]
            base = last
            if self.direct is not None:
                direct = DIRECT_GAIN * self.direct
                base = last + direct[0] * last + direct[1] * values.mean(1, keepdim=True)
                base = base + (direct[2:] * aligned[:, :, s.input_len :]).sum(1) if s.fold else base
            time_of_day, weekday = inputs_timestamps[:, -1].unbind(1)
            weight, bias = self.embedding.affine()
            weight = weight * min(1.0, PLAIN_INPUTS / weight.shape[1])
            when = bias + self.time_identity(time_of_day)
            when = when + look_up(self.day_in_week_emb, weekday)
        rows = torch.cat(parts, dim=1).transpose(1, 2)
        if folds(rows, weight, self.encoder, self.head):
            out = folded(rows, weight, [(0, self.node_emb)], [(0, when)], self.encoder, self.head)
        else:
            out = self.head(self.encoder(rows @ weight.T + self.node_emb + when[:, None]))
        change, below, above = out.float().transpose(1, 2).chunk(3, dim=1)
        return {"prediction": base + change, "spread": softplus(torch.stack([below, above]) - 1) + 1e-3}
