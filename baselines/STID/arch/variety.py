"""Ways to give training more variety than the record holds. None is used in a forecast."""

import torch
from torch import Tensor, nn

from sensorcast.data.clock import DAY
from sensorcast.data.folding import PERIODS

from .settings import STIDPlusSettings
from .window import Masked, Window

FACTORS = (0.0, 0.1, 0.5, 2.0, 10.0)  # by which a level changes. An outage is as likely as each of them
FARTHEST_ZERO = 20.0  # in deviations. A level is scaled about zero, or about this if zero is farther
OLDEST = 4.0  # a change of level began between one and this many look-backs ago. An outage may be newer
MOST_MIXED = 0.5
FADING = 0.8  # the share of a generated shock that is left a step later


def row_ages(settings: STIDPlusSettings) -> Tensor:
    """(row, step): about how many steps before the origin each cell of the past rows lies."""
    lags = [
        round(PERIODS[period] * lag / settings.seconds)
        for period, rows in settings.fold.items()
        for lag in range(rows, 0, -1)
    ]
    return torch.tensor(lags or [0])[:, None] - torch.arange(-settings.input_len, settings.output_len)


def mixed(window: Window, share: float) -> Window:
    """A `share` of the samples, each moved part of the way toward the one before it."""
    toward = MOST_MIXED * torch.rand_like(window.zero) * (torch.rand_like(window.zero) < share)

    def mix(series: Masked) -> Masked:
        other = Masked(series.values.roll(1, -1), series.seen.roll(1, -1))
        return Masked(series.values.lerp(other.values, toward * other.seen) * series.seen, series.seen)

    zero = window.zero.lerp(window.zero.roll(1), toward)
    return Window(mix(window.lookback), mix(window.rows), mix(window.targets), zero, window.nonnegative)


def generated_series(steps: int, count: int, season: int, device: torch.device) -> Tensor:
    """(step, series) with a mean of 0 and a deviation of 1. Each has its own mixture of five kinds of movement."""

    def shocks(length: int = steps) -> Tensor:
        return torch.randn(length, count, device=device)

    def size(most: float, skew: int = 1) -> Tensor:
        return most * torch.rand(count, device=device) ** skew

    step = torch.arange(steps, device=device)
    noise = size(1) * shocks()
    fading = size(1, skew=2) * ((FADING ** (step[:, None] - step).clamp(min=0)).tril() @ shocks())
    walk = size(0.6, skew=2) * shocks().cumsum(0)
    slope = size(0.15) * shocks(1) + size(0.03, skew=2) * shocks().cumsum(0)
    cycle = size(3, skew=2) * shocks(season)[step % season]
    series = noise + fading + walk + slope.cumsum(0) + cycle
    return (series - series.mean(0)) / series.std(0)


class Variety(nn.Module):
    row_ages: Tensor
    factors: Tensor

    def __init__(self, settings: STIDPlusSettings) -> None:
        super().__init__()
        self.settings = settings
        ages = row_ages(settings)
        self.reach = int(ages.max())
        period = PERIODS["year" if settings.seconds > DAY else "week" if settings.seconds == DAY else "day"]
        self.season = max(1, round(period / settings.seconds))
        self.register_buffer("row_ages", ages, persistent=False)
        self.register_buffer("factors", torch.tensor([*FACTORS, 1.0]), persistent=False)

    def forward(self, window: Window) -> Window:
        samples = len(window.zero)
        if self.settings.mixed:
            window = mixed(window, self.settings.mixed)
        if count := round(self.settings.generated * samples):
            window = self._with_generated(window, count)
        if count := round(self.settings.upsets * samples):
            window = self._with_upsets(window, count)
        return window

    def _with_generated(self, window: Window, count: int) -> Window:
        """The last `count` samples keep their gaps, and take the values of generated series."""
        origin = self.reach
        series = generated_series(origin + self.settings.output_len, count, self.season, window.zero.device)

        def put(real: Masked, values: Tensor) -> Masked:
            return Masked(torch.cat([real.values[..., :-count], values * real.seen[..., -count:]], -1), real.seen)

        zero = series.amin(0) - 10 * torch.rand_like(series[0])
        return window._replace(
            lookback=put(window.lookback, series[origin - self.settings.input_len : origin]),
            rows=put(window.rows, series[(origin - self.row_ages).clamp(max=len(series) - 1)]),
            targets=put(window.targets, series[origin:]),
            zero=torch.cat([window.zero[:-count], zero]),
        )

    def _with_upsets(self, window: Window, count: int) -> Window:
        """The first `count` samples change their level, are switched off, or lose their newest values."""
        steps = self.settings.input_len
        zero = window.zero[:count].clamp(-FARTHEST_ZERO, FARTHEST_ZERO)
        kind = torch.randint(len(self.factors), (count,), device=zero.device)
        factor = self.factors[kind]
        is_outage = (kind == len(FACTORS)).float()
        age = steps * OLDEST ** (torch.rand_like(zero) - 2 * is_outage * torch.rand_like(zero))

        def upset(series: Masked, since: Tensor, lost: Tensor) -> Masked:
            """`since` is 1 at the steps since the upset. Whichever side is to be the smaller is shrunk."""
            values, seen = (part.clone() for part in series)
            shrinking = (since * factor + (1 - since)) / factor.clamp(min=1)
            seen[..., :count] *= 1 - since * lost
            values[..., :count] = (zero + shrinking * (values[..., :count] - zero)) * seen[..., :count]
            return Masked(values, seen)

        lookback_ages = torch.arange(steps, 0, -1, device=zero.device)[:, None]
        return window._replace(
            lookback=upset(window.lookback, (lookback_ages <= age).float(), is_outage),
            rows=upset(window.rows, (self.row_ages[..., None] <= age).float(), is_outage),
            targets=upset(window.targets, torch.ones_like(age), torch.zeros_like(age)),
        )
