"""TSSM+'s climatology, also at a station that came after the fit."""

import torch
from torch import Tensor

from sensorcast.data.clock import DAY
from sensorcast.data.folding import PERIODS
from sensorcast.models.climatology import Climatology

from .settings import TSSMPlusSettings
from .surroundings import DEGREE, solar_angle, waves

SHORTEST_SLOT = 600  # seconds. Finer steps share a slot of the day
DONORS = 3  # the fitted stations that a new one borrows from
NEAR = 1e-6  # squared Earth radii, about 6 km. Closer donors count alike
DAILY_HARMONICS = 2
ROW_STRIDE = 5  # a mean over the past rows reads every fifth step, which visits every hour of the day


class StationClimatology(Climatology):
    """The usual scaled value of each variable at each station, by time of day and of year."""

    row_ages: Tensor  # (row,) seconds

    def __init__(self, s: TSSMPlusSettings) -> None:
        super().__init__(s.stations, s.num_variables, max(s.seconds, SHORTEST_SLOT), window=s.window)
        self.has_daily_cycle = 2 * DAILY_HARMONICS * s.seconds < DAY
        ages = [PERIODS[period] * lag for period, rows in s.fold.items() for lag in range(rows, 0, -1)]
        self.register_buffer("row_ages", torch.tensor(ages, dtype=torch.int64), persistent=False)

    def row_times(self, times: Tensor) -> Tensor:
        """(batch, row, step): the times of the past rows, from the window's (batch, step)."""
        return times[:, None] - self.row_ages[:, None]

    def borrowed(self, place: Tensor, places: Tensor, times: Tensor) -> Tensor:
        """(batch, step, variable) at `place` (batch, 3): a mean of the nearest `places` that measured the variable."""
        distances = (_on_globe(place)[:, None] - _on_globe(places)).square().sum(-1)
        distances, donors = distances.topk(min(DONORS, len(places)), largest=False)
        usual = self(donors, times[:, None])
        measured = usual.abs().amax(2, keepdim=True) > 0
        weights = measured / (distances + NEAR)[..., None, None]
        return (weights * usual).sum(1) / weights.sum(1).clamp(min=NEAR)

    def at_new_station(
        self, place: Tensor, places: Tensor, times: Tensor, own_times: Tensor, own: Tensor, mask: Tensor
    ) -> Tensor:
        """A borrowed climatology at `times`, moved to the level and daily cycle of the station's own values.

        `own` and `mask` are (batch, step, variable), at `own_times`.
        """
        weights = mask / (mask.sum(1, keepdim=True) + 1)
        departures = torch.where(mask, own - self.borrowed(place, places, own_times), 0.0)
        level = (weights * departures).sum(1, keepdim=True)
        usual = self.borrowed(place, places, times) + level
        if not self.has_daily_cycle:
            return usual
        seen, wanted = (waves(solar_angle(x, place[:, 1:2]), DAILY_HARMONICS) for x in (own_times, times))
        return usual + 2 * wanted @ (seen.transpose(1, 2) @ (weights * (departures - level)))


def _on_globe(places: Tensor) -> Tensor:
    north, east = places[..., 0] * DEGREE, places[..., 1] * DEGREE
    return torch.stack([north.cos() * east.cos(), north.cos() * east.sin(), north.sin()], dim=-1)
