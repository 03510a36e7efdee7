"""STID (Shao et al., CIKM 2022), as its released code computes it.

    P, F, N   input_len, output_len, num_nodes        H    the embedded history
    E         node_emb                                 Z    H and the three identities, joined
    T^TiD     time_in_day_emb                          T^DiW day_in_week_emb

The release departs from the paper in two ways, both settings here: the embedding also reads the calendar channels
(`input_dim` 3), and the blocks have dropout. Parameters keep the release's names and shapes, so its checkpoints load.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from sensorcast.data.shape import Shape
from sensorcast.errors import UserError
from sensorcast.models.settings import read_settings

from .encoder import Encoder, Pointwise
from .folded import folded_stid


@dataclass(frozen=True)
class STIDSettings:
    num_nodes: int
    input_len: int
    output_len: int
    input_dim: int = 3
    embed_dim: int = 32
    num_layer: int = 3
    if_node: bool = True
    node_dim: int = 32
    if_T_i_D: bool = True
    if_D_i_W: bool = True
    temp_dim_tid: int = 32
    temp_dim_diw: int = 32
    time_of_day_size: int = 288
    day_of_week_size: int = 7
    dropout: float = 0.15
    kernel: str = "auto"  # "twin" forces the plain form


def identity(rows: int, width: int) -> nn.Parameter:
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(rows, width)))


def look_up(table: Tensor, fraction: Tensor) -> Tensor:
    """The rows of `table` at calendar positions, which BasicTS gives as fractions of the day or the week."""
    slot = (fraction * len(table)).round().long() % len(table)  # truncating would often land one slot early
    return table.index_select(0, slot)


class STID(nn.Module):
    trains_in_bfloat16 = True

    @staticmethod
    def sizes(shape: Shape) -> dict[str, int]:
        """The settings that the data fixes."""
        return {
            "num_nodes": shape.series,
            "input_len": shape.input_len,
            "output_len": shape.output_len,
            "time_of_day_size": shape.slots,
            "day_of_week_size": shape.days,
        }

    def __init__(self, config: Mapping[str, Any]) -> None:
        """`config` holds the fields of `STIDSettings`."""
        super().__init__()
        self.settings = s = read_settings(STIDSettings, config)
        if s.input_dim > 3:
            raise UserError("MODEL.PARAM.input_dim is at most 3: value, time of day and day of week.")
        self.node_emb = identity(s.num_nodes, s.node_dim) if s.if_node else None
        self.time_in_day_emb = identity(s.time_of_day_size, s.temp_dim_tid) if s.if_T_i_D else None
        self.day_in_week_emb = identity(s.day_of_week_size, s.temp_dim_diw) if s.if_D_i_W else None
        tables = (self.node_emb, self.time_in_day_emb, self.day_in_week_emb)
        width = s.embed_dim + sum(table.shape[1] for table in tables if table is not None)
        self.time_series_emb_layer = Pointwise(s.input_dim * s.input_len, s.embed_dim)
        self.encoder = Encoder(width, s.num_layer, s.dropout, s.kernel)
        self.regression_layer = Pointwise(width, s.output_len)

    def identities(self, inputs_timestamps: Tensor) -> list[Tensor]:
        """E as (1, N, width), then T^TiD and T^DiW of the last input step as (batch, 1, width). Any may be off."""
        time_of_day, day_of_week = inputs_timestamps[:, -1, 0], inputs_timestamps[:, -1, 1]
        found = []
        if self.node_emb is not None:
            found.append(self.node_emb[None])
        if self.time_in_day_emb is not None:
            found.append(look_up(self.time_in_day_emb, time_of_day)[:, None])
        if self.day_in_week_emb is not None:
            found.append(look_up(self.day_in_week_emb, day_of_week)[:, None])
        return found

    def forward(self, inputs: Tensor, inputs_timestamps: Tensor) -> Tensor:
        """A (batch, F, N) forecast.

        Args:
            inputs: (batch, P, N) values.
            inputs_timestamps: (batch, P, 2) fractions of the day and of the week.
        """
        batch, _, series = inputs.shape
        calendar = inputs_timestamps[..., : self.settings.input_dim - 1].to(inputs.dtype)
        identities = self.identities(inputs_timestamps)
        layers = self.time_series_emb_layer, self.encoder, self.regression_layer
        if (forecast := folded_stid(inputs, calendar, identities, *layers)) is not None:
            return forecast  # the same function, sooner

        # X is (batch, N, P x channels): each step's value, followed by its calendar.
        x = torch.cat([inputs.transpose(1, 2)[..., None], calendar[:, None].expand(-1, series, -1, -1)], dim=3)
        h = self.time_series_emb_layer(x.flatten(2))  # equation 1
        z = torch.cat([h, *(one.to(h.dtype).expand(batch, series, -1) for one in identities)], dim=2)  # equation 2
        z = self.encoder(z)  # equation 3, once for each layer
        return self.regression_layer(z).transpose(1, 2)  # equation 4
