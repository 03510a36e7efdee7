"""Changes of level and outages, put into a few training windows, since most records hold too few to learn from."""

import torch
from torch import Tensor, nn

from sensorcast.data.folding import PERIODS

from .settings import STIDPlusSettings
from .window import Masked, Window

FACTORS = (
    0.0,
    0.1,
    0.5,
    2.0,
    10.0,
)  # by which a level changes. One more kind of upset, as likely as each, is an outage
FARTHEST_ZERO = 20.0  # in deviations. A level is scaled about zero, or about this if zero is farther
OLDEST = 4.0  # an upset began between one and this many look-backs ago


class Upsets(nn.Module):
    row_ages: Tensor
    factors: Tensor

    def __init__(self, settings: STIDPlusSettings) -> None:
        super().__init__()
        self.share = settings.upsets
        self.steps = settings.input_len
        periods = [(PERIODS[period] / settings.seconds, rows) for period, rows in settings.fold.items()]
        lags = torch.tensor([length * lag for length, rows in periods for lag in range(rows, 0, -1)] or [0.0])
        row_ages = lags[:, None] - torch.arange(-self.steps, settings.output_len)
        self.register_buffer("row_ages", row_ages[..., None], persistent=False)
        self.register_buffer("factors", torch.tensor([*FACTORS, 1.0]), persistent=False)

    def forward(self, window: Window) -> Window:
        """`window`, with its first samples upset."""
        count = round(self.share * len(window.zero))
        device = window.zero.device
        kind = torch.randint(len(self.factors), (count,), device=device)
        factor = self.factors[kind]
        outage = (kind == len(FACTORS)).float()
        age = self.steps * OLDEST ** (torch.rand(count, device=device) - outage * torch.rand(count, device=device) * 2)
        zero = window.zero[:count].clamp(-FARTHEST_ZERO, FARTHEST_ZERO)

        def upset(series: Masked, since: Tensor, lost: Tensor) -> Masked:
            """`since` is 1 at the steps since the upset. Whichever side is to be the smaller is shrunk."""
            values, seen = (part.clone() for part in series)
            shrinking = (since * factor + (1 - since)) / factor.clamp(min=1)
            seen[..., :count] *= 1 - since * lost
            values[..., :count] = (zero + shrinking * (values[..., :count] - zero)) * seen[..., :count]
            return Masked(values, seen)

        lookback_ages = torch.arange(self.steps, 0, -1, device=device)[:, None]
        return window._replace(
            lookback=upset(window.lookback, (lookback_ages <= age).float(), outage),
            rows=upset(window.rows, (self.row_ages <= age).float(), outage),
            targets=upset(window.targets, torch.ones_like(age), torch.zeros_like(age)),
        )
