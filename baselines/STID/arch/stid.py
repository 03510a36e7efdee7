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

USUAL_CHANNELS = 3  # the value, the time of day and the weekday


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
    known_channels: int = 0  # how many further channels the data has, of each role
    past_channels: int = 0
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
            "known_channels": len(shape.known),
            "past_channels": len(shape.past),
        }

    def __init__(self, config: Mapping[str, Any]) -> None:
        """`config` holds the fields of `STIDSettings`."""
        super().__init__()
        self.settings = s = read_settings(STIDSettings, config)
        channels = USUAL_CHANNELS + s.known_channels + s.past_channels
        if s.input_dim > channels:
            raise UserError(
                f"MODEL.PARAM.input_dim is at most {channels}: value, time of day, day of week, and any further "
                "channels that MODEL.FORWARD_FEATURES names."
            )
        further = {"known": s.known_channels, "past": s.past_channels}
        self.unused_fields = [name for name, count in further.items() if not count or s.input_dim <= USUAL_CHANNELS]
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

    def forward(
        self, inputs: Tensor, inputs_timestamps: Tensor, known: Tensor | None = None, past: Tensor | None = None
    ) -> Tensor:
        """A (batch, F, N) forecast.

        Args:
            inputs: (batch, P, N) values.
            inputs_timestamps: (batch, P, 2) fractions of the day and of the week.
            known, past: (batch, P or more, N, channel) further channels, for an `input_dim` above 3.
        """
        batch, steps, series = inputs.shape
        channels = self.settings.input_dim
        calendar = inputs_timestamps[..., : channels - 1].to(inputs.dtype)
        identities = self.identities(inputs_timestamps)
        if channels <= USUAL_CHANNELS:
            layers = self.time_series_emb_layer, self.encoder, self.regression_layer
            if (forecast := folded_stid(inputs, calendar, identities, *layers)) is not None:
                return forecast  # the same function, sooner

        further = [field[:, :steps] for field in (known, past) if field is not None]
        x = torch.cat([inputs[..., None], calendar[:, :, None].expand(-1, -1, series, -1), *further], dim=3)
        x = x[..., :channels].transpose(1, 2).flatten(2)  # (batch, N, P x channels), step by step
        h = self.time_series_emb_layer(x)  # equation 1
        z = torch.cat([h, *(one.to(h.dtype).expand(batch, series, -1) for one in identities)], dim=2)  # equation 2
        z = self.encoder(z)  # equation 3, once for each layer
        return self.regression_layer(z).transpose(1, 2)  # equation 4
