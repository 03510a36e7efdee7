"""TSSM, the triaxial state space model. `docs/tssm.md` lists each choice made where its paper is silent.

    X, Y     look-back and future windows, by year       O, F    their tokens
    H        years: the past rows and the present        C       variables
    T_o      input_len                                   d       dim

A "year" is any period that the data is folded by.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from sensorcast.data.shape import Shape
from sensorcast.errors import UserError
from sensorcast.models.settings import read_settings
from sensorcast.ops.linear import Linear

from .block import LAST_YEAR, TARGET_YEARS, Pair, TriaxialBlock, running_average
from .layers import interpolation


@dataclass(frozen=True)
class TSSMSettings:
    num_variables: int
    input_len: int
    output_len: int
    dim: int = 32
    states: int = 8
    patch: int = 12  # steps in a token of the finest level; each further level doubles it
    levels: int = 2
    branches: str = "THV"  # temporal, historical, variable
    shuffle: bool = True
    from_average: bool = False  # forecast the departure from the past years' average
    every_year: bool = True  # in training, every year but the first is a target
    kernel: str = "auto"


class PerVariable(nn.Module):
    """A linear layer with weights of its own for each variable, so that content tells variables apart."""

    def __init__(self, variables: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(variables, inputs, outputs).uniform_(-1, 1) / inputs**0.5)
        self.bias = nn.Parameter(torch.empty(variables, 1, outputs).uniform_(-1, 1) / inputs**0.5)

    def forward(self, x: Tensor, order: Tensor | None) -> Tensor:
        """(batch, variable, token, inputs), with each sample's variables in `order`."""
        return x @ self.weight + self.bias if order is None else x @ self.weight[order] + self.bias[order]


class TSSM(nn.Module):
    @staticmethod
    def sizes(shape: Shape) -> dict[str, int]:
        return {"num_variables": shape.series, "input_len": shape.input_len, "output_len": shape.output_len}

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        self.settings = s = read_settings(TSSMSettings, config)
        if not set(s.branches) <= set("THV") or not set(s.branches) & set("TH"):
            raise UserError(f"MODEL.PARAM.branches takes letters of THV, with T or H among them, not {s.branches!r}.")
        if s.levels > 6:
            raise UserError(f"MODEL.PARAM.levels is at most 6, not {s.levels}: each level doubles the patch.")
        self.trains_in_bfloat16 = s.dim >= 128  # narrower models lose as much time in converting as they gain
        coarsest = 2 ** (s.levels - 1)
        self.past, self.future = (-(-n // (s.patch * coarsest)) * coarsest for n in (s.input_len, s.output_len))
        self.tokenizer = PerVariable(s.num_variables, 2 * s.patch, s.dim)
        self.position = nn.Parameter(0.1 * torch.randn(self.past + self.future, s.dim))
        self.block = TriaxialBlock(s.dim, s.states, s.branches, (self.past, self.future), s.kernel)
        self.hidden, self.head = Linear(s.dim, s.dim), PerVariable(s.num_variables, s.dim, s.patch)
        fine = np.arange(self.future) + 0.5
        for level in range(1, s.levels):
            self.register_buffer(f"upscale_{level}", interpolation(fine.reshape(-1, 2**level).mean(1), fine), False)

    def _rows(self, inputs: Tensor, history: Tensor) -> Tensor:
        """Equation 1, as (batch, C, H, step): X_h, then Y_{h-1}, each padded to whole patches away from the origin."""
        s = self.settings
        x = torch.cat([history[:, :, : s.input_len], inputs[:, None]], dim=1)
        x = pad(x, (0, 0, self.past * s.patch - s.input_len, 0))
        y = pad(history[:, :, s.input_len :], (0, 0, 0, self.future * s.patch - s.output_len, 1, 0))
        return torch.cat([x, y], dim=2).permute(0, 3, 1, 2)

    def forecast(
        self, inputs: Tensor, inputs_mask: Tensor, history: Tensor, history_mask: Tensor, years: slice
    ) -> Tensor:
        """Equation 2 for the chosen years: (batch, year, output_len, C)."""
        s = self.settings
        mask = self._rows(inputs_mask.to(inputs.dtype), history_mask.to(inputs.dtype))
        values = torch.where(mask > 0, self._rows(inputs, history), 0.0)
        order = None
        if self.training and s.shuffle:
            order = torch.rand(values.shape[:2], device=values.device).argsort(1)
            sample = torch.arange(len(order), device=order.device)[:, None]
            values, mask = values[sample, order], mask[sample, order]

        # Equation 4. A missing value is a zero, and the mask is the tokenizer's second input.
        patches = [x.unflatten(-1, (-1, s.patch)) for x in (values, 1 - mask)]
        tokens = self.tokenizer(torch.cat(patches, dim=-1).flatten(2, 3), order).unflatten(2, patches[0].shape[2:4])
        tokens, present = tokens + self.position, 1 - patches[1].amin(-1, keepdim=True)

        # Equation 12: from the coarsest level to the finest, through one block.
        heads: Pair | None = None
        levels = []
        for level in reversed(range(s.levels)):
            merged = tokens.unflatten(3, (-1, 2**level)).mean(4) if level else tokens
            seen = present.unflatten(3, (-1, 2**level)).amax(4)
            z_o, z_f = self.block(merged, seen, self.past // 2**level, heads, years)
            heads = z_o.mean(1, keepdim=True), z_f.mean(1, keepdim=True)
            levels.append(self.get_buffer(f"upscale_{level}") @ z_f if level else z_f)
        z = sum(levels[1:], levels[0])

        # Equation 10.
        count = len(range(tokens.shape[2])[years])
        z = (z + self.hidden(z).relu()).reshape(-1, s.num_variables, count * self.future, s.dim)
        y = self.head(z, order).reshape(-1, s.num_variables, count, self.future * s.patch)
        if s.from_average:
            past_futures = (x[..., self.past * s.patch :].flatten(0, 1) for x in (values, mask))
            y = y + running_average(*past_futures)[:, years].view_as(y)
        if order is not None:
            y = y[sample, order.argsort(1)]
        return y[..., : s.output_len].permute(0, 2, 3, 1)

    def forward(self, inputs: Tensor, inputs_mask: Tensor, history: Tensor, history_mask: Tensor) -> dict[str, Tensor]:
        """`inputs` is (batch, T_o, C), and `history` is (batch, H - 1, T_o + output_len, C), oldest first."""
        if not (self.training and self.settings.every_year):  # only the historical scan then runs on past years
            return {"prediction": self.forecast(inputs, inputs_mask, history, history_mask, LAST_YEAR)[:, 0]}
        y = self.forecast(inputs, inputs_mask, history, history_mask, TARGET_YEARS)
        return {"prediction": y[:, -1], "past_prediction": y[:, :-1].flatten(0, 1)}  # equation 3
