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

from .encoder import Encoder, Pointwise, encode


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


def position(fraction: Tensor, size: int) -> Tensor:
    """BasicTS hands calendar positions over as fractions. Truncating them would often land one slot early."""
    return (fraction * size).round().long() % size


class STID(nn.Module):
    trains_in_bfloat16 = True

    @staticmethod
    def sizes(shape: Shape) -> dict[str, int]:
        lengths = {"num_nodes": shape.series, "input_len": shape.input_len, "output_len": shape.output_len}
        return lengths | {"time_of_day_size": shape.slots, "day_of_week_size": shape.days}

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        self.settings = s = read_settings(STIDSettings, config)
        if s.input_dim > 3:
            raise UserError("MODEL.PARAM.input_dim is at most 3: value, time of day and day of week.")
        self.node_emb = identity(s.num_nodes, s.node_dim) if s.if_node else None
        self.time_in_day_emb = identity(s.time_of_day_size, s.temp_dim_tid) if s.if_T_i_D else None
        self.day_in_week_emb = identity(s.day_of_week_size, s.temp_dim_diw) if s.if_D_i_W else None
        width = s.embed_dim + s.node_dim * s.if_node + s.temp_dim_tid * s.if_T_i_D + s.temp_dim_diw * s.if_D_i_W
        self.time_series_emb_layer = Pointwise(s.input_dim * s.input_len, s.embed_dim)
        self.encoder = Encoder(width, s.num_layer, s.dropout, s.kernel)
        self.regression_layer = Pointwise(width, s.output_len)

    def forward(self, inputs: Tensor, inputs_timestamps: Tensor) -> Tensor:
        """(batch, P, N) values and (batch, P, 2) calendar fractions to a (batch, F, N) forecast."""
        s = self.settings
        # Equation 1. The calendar channels are the same for every series, so their share of H is found per window.
        weight, bias = self.time_series_emb_layer.affine()
        weight = weight.view(s.embed_dim, s.input_len, s.input_dim)
        shared = bias[None]
        if s.input_dim > 1:
            calendar = inputs_timestamps[..., : s.input_dim - 1].to(weight.dtype)
            shared = shared + calendar.flatten(1) @ weight[..., 1:].flatten(1).T

        # Equation 2: where each identity lies in Z. Both time identities are those of the last input step.
        per_node = [] if self.node_emb is None else [(s.embed_dim, self.node_emb)]
        per_window, column = [(0, shared)], s.embed_dim + s.node_dim * s.if_node
        for channel, table in enumerate((self.time_in_day_emb, self.day_in_week_emb)):
            if table is not None:
                per_window.append(
                    (column, table.index_select(0, position(inputs_timestamps[:, -1, channel], len(table))))
                )
                column += table.shape[1]

        # Equations 3 and 4.
        rows = inputs.transpose(1, 2)
        return encode(rows, weight[..., 0], per_node, per_window, self.encoder, self.regression_layer).transpose(1, 2)
