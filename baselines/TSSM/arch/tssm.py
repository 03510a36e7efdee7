"""TSSM, the triaxial state space model. `docs/tssm.md` lists each choice made where its paper is silent.

    X, Y     look-back and future windows, by year       O, F    their tokens
    H        years: the past rows and the present        C       variables
    T_o      input_len                                   d       dim

A "year" is any period that the data is folded by.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, pad

from sensorcast.data.shape import Shape
from sensorcast.errors import UserError
from sensorcast.models.settings import read_settings
from sensorcast.ops.linear import Linear
from sensorcast.ops.tracing import is_exporting

from .block import Pair, TriaxialBlock, running_average
from .inputs import unused_inputs
from .layers import PerVariable, interpolation
from .settings import TSSMSettings, data_settings
from .sharing import distinct_patches, window_starts
from .tokens import InputTokens, Tokenizer

if TYPE_CHECKING:
    from sensorcast.data.batches import Batches
    from sensorcast.data.task import Task

MOST_LEVELS = 6
BFLOAT16_DIM = 128  # narrower models lose as much time in converting as they gain


class Summary(nn.Module):
    """The newest state of all variables at once, for the head. A scan can pass on only a few numbers per channel."""

    def __init__(self, s: TSSMSettings) -> None:
        super().__init__()
        self.gather = nn.Linear(s.num_variables * s.dim, 2 * s.summary)
        self.spread = nn.Linear(2 * s.summary, s.num_variables * s.dim)

    def forward(self, newest: Tensor) -> Tensor:
        """(variable, sample, dim), in and out. Half of the summary is linear."""
        plain, bent = self.gather(newest.transpose(0, 1).flatten(1)).chunk(2, dim=1)
        return self.spread(torch.cat([plain, gelu(bent)], dim=1)).unflatten(1, (len(newest), -1)).transpose(0, 1)


class TSSM(nn.Module):
    @staticmethod
    def sizes(shape: Shape) -> dict[str, Any]:
        return data_settings(shape)

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        self.settings = s = read_settings(TSSMSettings, config)
        if not set(s.branches) <= set("THV") or not set(s.branches) & set("TH"):
            raise UserError(f"MODEL.PARAM.branches takes letters of THV, with T or H among them, not {s.branches!r}.")
        if s.levels > MOST_LEVELS:
            raise UserError(f"MODEL.PARAM.levels is at most {MOST_LEVELS}, not {s.levels}: each doubles the patch.")
        if s.year_dropout >= 1:
            raise UserError(f"MODEL.PARAM.year_dropout must be below 1, not {s.year_dropout!r}.")
        self.trains_in_bfloat16 = s.dim >= BFLOAT16_DIM
        self.unused_fields = tuple(unused_inputs(s.known, s.past, s.static))
        # The finest level's tokens in the look-back and in the future. They make whole tokens of the coarsest.
        coarsest = 2 ** (s.levels - 1)
        self.past, self.future = (-(-n // (s.patch * coarsest)) * coarsest for n in (s.input_len, s.output_len))

        self.tokenizer = Tokenizer(s)
        self.position = nn.Parameter(0.1 * torch.randn(self.past + self.future, s.dim))
        self.block = TriaxialBlock(s, self.past, self.future)
        self.hidden = Linear(s.dim, s.dim)
        self.head = PerVariable(s.num_variables, s.dim, s.patch)
        self.summary = Summary(s) if s.summary else None
        self.input_tokens = InputTokens(s, self.past, self.future) if s.known or s.past or s.static else None
        gains = torch.tensor([1.0] * self.past + [s.future_gain] * self.future)
        self.register_buffer("gains", gains[:, None], persistent=False)
        middles = np.arange(self.future) + 0.5
        for level in range(1, s.levels):
            upscale = interpolation(middles.reshape(-1, 2**level).mean(1), middles)
            self.register_buffer(f"upscale_{level}", upscale, persistent=False)

    def fit_statistics(self, task: "Task", batches: "Batches") -> None:
        self.tokenizer.fit(task, batches)

    def _rows(self, inputs: Tensor, history: Tensor) -> Tensor:
        """Equation 1, as (C, H, batch, step): X_h, then Y_{h-1}, each padded to whole patches away from the origin."""
        s, origin = self.settings, self.past * self.settings.patch
        by_year = history.permute(3, 1, 0, 2)
        x = torch.cat([by_year[..., : s.input_len], inputs.permute(2, 0, 1)[:, None]], dim=1)
        y = pad(by_year[..., s.input_len :], (0, self.future * s.patch - s.output_len, 0, 0, 1, 0))
        return torch.cat([pad(x, (origin - s.input_len, 0)), y], dim=3)

    def _without_some_years(self, mask: Tensor) -> Tensor:
        """Together, the past years' futures name the date, and the model would learn its weather by heart."""
        kept = torch.rand(*mask.shape[1:3], 1, device=mask.device) >= self.settings.year_dropout
        is_lookback = torch.arange(mask.shape[3], device=mask.device) < self.past * self.settings.patch
        return mask * (kept | is_lookback)

    def _encode(
        self, values: Tensor, mask: Tensor, level: int, years: int, starts: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """The tokens of the last `years` at one level, and their Z^H. Each is (C, years, batch, time, d)."""
        s, historical = self.settings, self.block.historical
        size, count = s.patch * 2**level, (self.past + self.future) // 2**level
        values, mask = (x.unflatten(3, (count, size)).flatten(2, 3) for x in (values, mask))

        def tokenize(values: Tensor, mask: Tensor) -> Tensor:
            tokens = self.tokenizer.tokens(values, mask)  # equation 4
            if not s.early_position:
                return tokens
            return (tokens.unflatten(2, (-1, count)) + _coarser(self.position, level)).flatten(2, 3)

        if historical is None:
            return tokenize(values[:, -years:], mask[:, -years:]).unflatten(2, (-1, count)), None
        if starts is None:
            tokens = tokenize(values, mask)
            z_h = historical(tokens, mask.amax(-1, keepdim=True), years)
            tokens = tokens[:, -years:]
        else:
            tokens = tokenize(values[:, -years:], mask[:, -years:])
            chosen, places = distinct_patches(starts, count, self.past // 2**level, size)
            values, mask = values.index_select(2, chosen), mask.index_select(2, chosen)
            z_h = historical(tokenize(values, mask), mask.amax(-1, keepdim=True), years).index_select(2, places)
        return tokens.unflatten(2, (-1, count)), z_h.unflatten(2, (-1, count))

    def _levels(self, values: Tensor, mask: Tensor, given: dict[str, Tensor], years: int) -> Pair:
        """Equation 12: from the coarsest level to the finest, through one block. Z_O of the finest, and the sum z."""
        s, order, starts = self.settings, None, None
        if self.training and s.shuffle:
            order = torch.rand(values.shape[2], s.num_variables, device=values.device).argsort(1).T
        if not (self.training or s.early_position or is_exporting()):
            starts = window_starts(values, mask, self.past * s.patch)
        context = [] if s.early_position else [self.position]
        if self.input_tokens is not None:
            context.append(self.input_tokens(given, years))

        heads: Pair | None = None
        futures = []
        for level in reversed(range(s.levels)):
            tokens, z_h = self._encode(values, mask, level, years, starts)
            if s.future_gain != 1:
                tokens = tokens * _coarser(self.get_buffer("gains"), level)
            tokens = sum((_coarser(part, level) for part in context), tokens)
            z_o, z_f = self.block(tokens, z_h, self.past // 2**level, heads, order)
            if level:
                heads = z_o.mean(1, keepdim=True), z_f.mean(1, keepdim=True)
                z_f = self.get_buffer(f"upscale_{level}") @ z_f
            futures.append(z_f)
        return z_o, sum(futures[1:], futures[0])

    def forecast(self, given: dict[str, Tensor], years: int) -> Tensor:
        """Equation 2 for the last `years`, from `forward`'s arguments by name: (batch, year, output_len, C)."""
        s, dtype = self.settings, given["inputs"].dtype
        mask = self._rows(given["inputs_mask"], given["history_mask"])
        if self.training and s.year_dropout:
            mask = self._without_some_years(mask)
        values, mask = torch.where(mask, self._rows(given["inputs"], given["history"]), 0.0), mask.to(dtype)
        z_o, z = self._levels(values, mask, given, years)

        z = z.unflatten(0, (s.num_variables, -1))
        if self.summary is not None:
            z = z + self.summary(z_o[:, -1].unflatten(0, (s.num_variables, -1)))[:, :, None]
        y = self.head(z + self.hidden(z).relu())  # equation 10
        y = y.view(s.num_variables, years, -1, self.future * s.patch)
        if s.from_average:
            origin = self.past * s.patch
            y = y + running_average(values[..., origin:], mask[..., origin:])[:, -years:]
        return y[..., : s.output_len].permute(2, 1, 3, 0)

    def forward(
        self,
        inputs: Tensor,
        inputs_mask: Tensor,
        history: Tensor,
        history_mask: Tensor,
        known: Tensor | None = None,
        known_mask: Tensor | None = None,
        known_history: Tensor | None = None,
        known_history_mask: Tensor | None = None,
        past: Tensor | None = None,
        past_mask: Tensor | None = None,
        static: Tensor | None = None,
        static_mask: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """The present's forecast, and in training those of the past years too. Each mask is shaped like its values.

        Args:
            inputs: (batch, T_o, C).
            history: (batch, H - 1, T_o + output_len, C), oldest first.
            known: (batch, T_o + output_len, C, input), if the data has any.
            known_history: (batch, H - 1, output_len, C, input).
            past: (batch, T_o, C, input).
            static: (batch, C, input).
        """
        given = dict(locals())  # the arguments by name, from which each part takes its own
        if not (self.training and self.settings.every_year):  # only the historical scan then runs on past years
            return {"prediction": self.forecast(given, years=1)[:, 0]}
        y = self.forecast(given, years=history.shape[1])
        return {"prediction": y[:, -1], "past_prediction": y[:, :-1].flatten(0, 1)}  # equation 3


def _coarser(tokens: Tensor, level: int) -> Tensor:
    """Equation 12's Patch, on (..., time, d): the mean of each run of 2**level tokens."""
    return tokens.unflatten(-2, (-1, 2**level)).mean(-2) if level else tokens
