"""How TSSM+ reads known, past and static inputs."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from .inputs import InputFeatures
from .settings import TSSMPlusSettings

PAST_STEPS = 3  # the last steps of a past input that are read one by one
LEAD_WIDTH = 64


class InputContext(nn.Module):
    """The inputs in brief, for the MLP and the linear path: the latest values, and means over look-back and horizon."""

    def __init__(self, s: TSSMPlusSettings) -> None:
        super().__init__()
        self.lookback = s.input_len
        self.known, self.past, self.static = (InputFeatures(kinds) for kinds in (s.known, s.past, s.static))
        past_lines = min(PAST_STEPS, s.input_len) + 1
        self.width = 3 * self.known.width + past_lines * self.past.width + self.static.width

    def _features(self, given: dict[str, Any], role: str) -> Tensor:
        """A station's variables all share its inputs, so the first one's serve."""
        return getattr(self, role)(given[role][..., 0, :], given[f"{role}_mask"][..., 0, :])

    def forward(self, given: dict[str, Any]) -> tuple[list[Tensor], Tensor | None]:
        """From the batch's fields: the (batch, feature) parts, and the known inputs' (batch, step, feature)."""
        parts, known = [], None
        if self.known.width:
            known = self._features(given, "known")
            before, after = known[:, : self.lookback], known[:, self.lookback :]
            parts += [before[:, -1], before.mean(1), after.mean(1)]
        if self.past.width:
            past = self._features(given, "past")
            parts += [past[:, -PAST_STEPS:].flatten(1), past.mean(1)]
        if self.static.width:
            parts.append(self._features(given, "static"))
        return parts, known


class Guidance(nn.Module):
    """Corrects the forecast at each lead from the known inputs at that lead, such as a weather model's forecast.

    It sees the forecast so far and the usual value, so it can also put a good input in the forecast's place.
    """

    def __init__(self, s: TSSMPlusSettings, features: int, outputs: int) -> None:
        super().__init__()
        self.lookback = s.input_len
        width = 2 * features + outputs + s.num_variables  # the inputs and their changes, the forecast, the usual
        self.direct = nn.Linear(width, outputs)
        self.first = nn.Linear(width, LEAD_WIDTH)
        self.state = nn.Linear(s.hidden, LEAD_WIDTH)
        self.lead = nn.Parameter(torch.zeros(s.output_len, LEAD_WIDTH))
        self.head = nn.Linear(LEAD_WIDTH, outputs + 2 * s.num_variables)
        for parameter in (*self.direct.parameters(), *self.head.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, known: Tensor, forecast: Tensor, usual: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """A correction (batch, lead, output), and logits that scale both spreads (2, batch, lead, variable).

        `known` is (batch, look-back and horizon, feature), `usual` (batch, lead, variable), `hidden` the MLP's state.
        """
        future = known[:, self.lookback :]
        x = torch.cat([future, future - known[:, self.lookback - 1, None], forecast, usual], dim=-1)
        found = self.head(gelu(self.first(x) + self.state(hidden)[:, None] + self.lead))
        correction, below, above = found.split([forecast.shape[-1], usual.shape[-1], usual.shape[-1]], dim=-1)
        return self.direct(x) + correction, torch.stack([below, above])
