"""Equation 4: what a token is made from."""

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from .inputs import InputFeatures, usual_changes
from .layers import PerVariable
from .settings import TSSMSettings

if TYPE_CHECKING:
    from sensorcast.data.batches import Batches
    from sensorcast.data.task import Task

CHANGE_SIZE = 0.5  # changes are scaled to this root mean square


class Tokenizer(PerVariable):
    """A linear map for each variable, from a patch's values and gaps. A missing value is a zero."""

    change_gain: Tensor  # (variable,)
    radians: Tensor  # (2, variable): an angle is radians[0] + radians[1] * its scaled value

    def __init__(self, s: TSSMSettings) -> None:
        super().__init__(s.num_variables, (3 if s.changes else 2) * s.patch, s.dim)
        self.settings = s
        if s.changes:
            self.register_buffer("change_gain", torch.ones(s.num_variables))
            self.register_buffer("radians", torch.zeros(2, s.num_variables))

    def fit(self, task: "Task", batches: "Batches") -> None:
        if self.settings.changes:
            self.change_gain.copy_(CHANGE_SIZE / usual_changes(task, batches))
            self.radians.copy_(torch.stack([batches.scaler.mean, batches.scaler.std]).deg2rad())

    def tokens(self, values: Tensor, mask: Tensor) -> Tensor:
        """(variable, year, token, step) to (variable, year, token, dim). Several patches give their tokens' mean."""
        s = self.settings
        values, mask = values.unflatten(-1, (-1, s.patch)), mask.unflatten(-1, (-1, s.patch))
        features = torch.cat([values, 1 - mask, *self._changes(values, mask)], dim=-1)
        for variable in s.circular if s.changes else ():  # as a number, an angle jumps at north
            angle = self.radians[0, variable] + self.radians[1, variable] * values[variable]
            features[variable, ..., : s.patch] = math.sqrt(2) * angle.sin() * mask[variable]
            features[variable, ..., -s.patch :] = math.sqrt(2) * angle.cos() * mask[variable]
        return self(features.mean(3) if features.shape[3] > 1 else features.squeeze(3))

    def _changes(self, values: Tensor, mask: Tensor) -> list[Tensor]:
        """They are small beside the values, so a linear map would be slow to find them."""
        if not self.settings.changes:
            return []
        changes = (values[..., 1:] - values[..., :-1]) * mask[..., 1:] * mask[..., :-1]
        return [pad(changes * self.change_gain.view(-1, 1, 1, 1, 1), (1, 0))]


class InputTokens(nn.Module):
    """What known, past and static inputs add to the tokens. Each variable reads them with weights of its own.

    A future token holds the year before's values, so it gets that year's known inputs beside those of its own year.
    Only the present has inputs for its look-back.
    """

    def __init__(self, s: TSSMSettings, past: int, future: int) -> None:
        super().__init__()
        self.settings, self.past_tokens, self.future_tokens = s, past, future
        self.known, self.past, self.static = (InputFeatures(kinds) for kinds in (s.known, s.past, s.static))

        def layer(width: int) -> PerVariable | None:
            return PerVariable(s.num_variables, width, s.dim) if width else None

        self.lookback_layer = layer((self.known.width + self.past.width) * s.patch)
        self.future_layer = layer(2 * self.known.width * s.patch)
        self.static_layer = layer(self.static.width)

    def _patches(self, features: Tensor, tokens: int, is_future: bool) -> Tensor:
        """(batch, year, step, variable, feature) to (variable, year, batch, token, all of a patch's features)."""
        spare = tokens * self.settings.patch - features.shape[2]
        features = pad(features.permute(3, 1, 0, 2, 4), (0, 0, 0, spare) if is_future else (0, 0, spare, 0))
        return features.unflatten(3, (tokens, -1)).flatten(4)

    def forward(self, given: dict[str, Tensor], years: int) -> Tensor:
        """(variable, year, batch, token, dim) for the last `years`, from the batch's fields by name."""
        s, parts, lookback = self.settings, [], []
        if self.future_layer is not None:
            known = self.known(given["known"], given["known_mask"])
            lookback.append(known[:, : s.input_len])
            earlier = self.known(given["known_history"], given["known_history_mask"])
            rows = torch.cat([earlier, known[:, None, s.input_len :]], dim=1)
            pairs = torch.cat([rows[:, -years:], rows[:, -years - 1 : -1]], dim=-1)
            future = self.future_layer(self._patches(pairs, self.future_tokens, is_future=True))
            parts.append(pad(future, (0, 0, self.past_tokens, 0)))
        if s.past:
            lookback.append(self.past(given["past"], given["past_mask"]))
        if self.lookback_layer is not None:
            present = self._patches(torch.cat(lookback, dim=-1)[:, None], self.past_tokens, is_future=False)
            parts.append(pad(self.lookback_layer(present), (0, 0, 0, self.future_tokens, 0, 0, years - 1, 0)))
        if self.static_layer is not None:
            static = self.static_layer(self.static(given["static"], given["static_mask"]).transpose(0, 1))
            parts.append(static[:, None, :, None].expand(-1, years, -1, self.past_tokens + self.future_tokens, -1))
        return sum(parts[1:], parts[0])
