"""What TSSM+ reads of a station's look-back and of its neighbours'. Nothing here has weights to train.

A *channel* is a variable's anomaly, or one of the two parts of a direction as a vector. A *line* is one value for each
channel, such as the anomalies three steps ago. Features are lists of (batch, line, channel) tensors.
"""

import re
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sensorcast.data.clock import DAY
from sensorcast.data.scaling import fill_gaps
from sensorcast.data.weather import PRESSURE

from .settings import TSSMPlusSettings
from .surroundings import DEGREE, SCALE_KM, fill_from_each_other, local_plane, upwind_means, waves, wind_vector

LAGS = (1, 2, 3, 4, 6, 9, 12, 18, 24, 36, 48)  # the steps back that the linear path reads
# The MLP reads only the first few. Given more, it learns to recognise the training years' weather by heart.
OWN_LAGS, NEIGHBOUR_LAGS, SLOPE_LAGS = 8, 6, 2
CHANGE_GAIN, SLOPE_GAIN = 3.0, 4.0  # differences are small beside values
PRESSURE_GAIN = 4.0  # and those of pressure are smaller still, though they say the most
WIND_SPEED_NAMES = re.compile(r"w(i?nd)?[ _-]?(s|spd|spm|speed|rate)\b", re.IGNORECASE)

# Hours of travel from which the weather is looked for upwind. A longer horizon looks further.
TRAVEL_HOURS, LONG_TRAVEL_HOURS = (0.0, 2.0, 6.0), (0.0, 2.0, 6.0, 18.0)
LONG_HORIZON = 2 * DAY
STEERING = 2.0  # weather moves at about twice the speed of the wind at the ground
BELL_WIDTH, BELL_GROWTH = 0.1, 0.05  # at the station, and for each hour of travel: see `upwind_means`
TREND_LAG = 3  # the place in LAGS from which a neighbour's trend is taken
KM_PER_HOUR = 3.6  # in a metre per second


class Neighbours(NamedTuple):
    channels: Tensor  # (batch, neighbour, step, channel), 0 in gaps
    mask: Tensor
    apart: Tensor  # (batch, neighbour, 2), from `offsets`


class Features(NamedTuple):
    recent: Tensor  # (batch, recent_width), for the MLP
    whole: Tensor  # (batch, whole_width), for the linear path
    filled: Tensor  # (batch, step, channel): the station's own look-back, with no gaps


class Lookback(nn.Module):
    lags: Tensor
    gain: Tensor  # (channel,), for differences
    read: Tensor  # the channels that features are made of

    def __init__(self, s: TSSMPlusSettings) -> None:
        super().__init__()
        self.settings = s
        self.angles = list(s.circular) if s.wind_vector else []
        self.channels = s.num_variables + 2 * len(self.angles)
        speeds = [place for place, name in enumerate(s.variables) if WIND_SPEED_NAMES.match(name)]
        self.speed = speeds[0] if speeds and self.angles else None  # of the first angle
        self.day = DAY // s.seconds if s.daily_cycle and 2 <= DAY / s.seconds <= s.input_len else 0  # in steps
        hours = LONG_TRAVEL_HOURS if s.output_len * s.seconds > LONG_HORIZON else TRAVEL_HOURS
        self.travel_hours = [0.0] if self.speed is None else list(hours)

        gain = torch.ones(self.channels)
        if PRESSURE.name in s.variables:
            gain[s.variables.index(PRESSURE.name)] = PRESSURE_GAIN
        self.register_buffer("gain", gain, persistent=s.fitted_gains)
        self.register_buffer("lags", torch.tensor(LAGS).clamp(max=s.input_len), persistent=False)
        # As a number, a direction jumps at north, so its history is left to the vector.
        read = [channel for channel in range(self.channels) if channel not in self.angles]
        self.register_buffer("read", torch.tensor(read), persistent=False)

        shared = self._neighbour_lines() + (3 if self.day else 0)
        self.recent_width = (self._lines(OWN_LAGS) + shared) * len(read)
        self.whole_width = (self._lines(len(LAGS)) + shared) * len(read)

    def _lines(self, lags: int) -> int:
        return 2 * lags - 1 if self.settings.changes else lags

    def _neighbour_lines(self) -> int:
        if not self.settings.neighbours:
            return 0
        plane = self._lines(NEIGHBOUR_LAGS) + 3 * SLOPE_LAGS  # the mean; two slopes and the station's departure
        upwind = 2 * len(self.travel_hours) + (0 if self.speed is None else SLOPE_LAGS)
        return plane + (upwind if self.settings.upwind else 0)

    def to_channels(self, values: Tensor, mask: Tensor, usual: Tensor, moments: Tensor) -> tuple[Tensor, Tensor]:
        """(..., variable) scaled values to (..., channel), and their mask. `moments` are the scaling's mean and std."""
        channels, masks = [torch.where(mask, values - usual, 0.0)], [mask]

        def raw(variable: int) -> Tensor:
            return (
                torch.where(mask[..., variable], values[..., variable], 0.0) * moments[1, variable]
                + moments[0, variable]
            )

        for angle in self.angles:
            if angle == self.angles[0] and self.speed is not None:
                vector, known = wind_vector(raw(angle), raw(self.speed), mask[..., angle], mask[..., self.speed])
                vector = vector / self.wind_unit(moments)
            else:
                known = torch.stack([mask[..., angle]] * 2, dim=-1)
                vector = waves(raw(angle) * DEGREE) * known
            channels.append(vector)
            masks.append(known)
        return torch.cat(channels, dim=-1), torch.cat(masks, dim=-1)

    def wind_unit(self, moments: Tensor) -> Tensor:
        return 2 * moments[1, self.speed]

    def _with_changes(self, x: Tensor) -> list[Tensor]:
        return [x, CHANGE_GAIN * self.gain * (x[:, :-1] - x[:, 1:])] if self.settings.changes else [x]

    def _filled(self, own: Tensor, known: Tensor, around: Neighbours) -> tuple[Tensor, Neighbours]:
        """The last steps' gaps are filled from the other stations. The new mask says which had any value."""
        steps = around.channels.shape[2]
        values = torch.cat([own[:, None, -steps:], around.channels], dim=1)
        filled, seen = fill_from_each_other(values, torch.cat([known[:, None, -steps:], around.mask], dim=1))
        own = fill_gaps(own, known)
        recent = torch.where(seen.any(1), filled[:, 0], own[:, -steps:])
        return torch.cat([own[:, :-steps], recent], dim=1), Neighbours(filled[:, 1:], seen[:, 1:], around.apart)

    def _around(self, own: Tensor, around: Neighbours, moments: Tensor) -> list[Tensor]:
        """The neighbours' mean and slopes, the station's departure from them, and what the wind is bringing."""
        own = own[:, :NEIGHBOUR_LAGS]
        values = around.channels.index_select(2, around.channels.shape[2] - self.lags[:NEIGHBOUR_LAGS]) * around.mask
        mask = around.mask.expand_as(values)
        plane = local_plane(values.flatten(2), mask.flatten(2), around.apart)
        mean, east, north = plane.unflatten(2, own.shape[1:]).unbind(1)
        mean = torch.where(around.mask.any(1), mean, own)
        east, north, departure = (
            self.gain * x[:, :SLOPE_LAGS] for x in (SLOPE_GAIN * east, SLOPE_GAIN * north, own - mean)
        )
        lines = [*self._with_changes(mean), east, north, departure]
        if not self.settings.upwind:
            return lines

        sources = mean.new_zeros(mean.shape[0], 1, 2)
        hours = mean.new_tensor(self.travel_hours)
        if self.speed is not None:
            wind = mean[:, :1, self.settings.num_variables :][..., :2] * self.wind_unit(moments)  # whence it blows
            hourly = wind * (STEERING * KM_PER_HOUR / SCALE_KM)
            sources = hours[:, None] * hourly
            lines.append(2 * (hourly[..., :1] * north + hourly[..., 1:] * east))  # advection
        now, before = (values[:, :, lag] - mean[:, None, lag] for lag in (0, TREND_LAG))
        states = torch.cat([self.gain * now, 2 * self.gain * (now - before)], dim=-1)
        seen = around.mask[:, :, 0].to(states.dtype).repeat(1, 1, 2)
        upwind = upwind_means(states, seen, around.apart, sources, BELL_WIDTH + BELL_GROWTH * hours)
        return [*lines, upwind.unflatten(2, (2, -1)).flatten(1, 2)]

    def _by_day(self, filled: Tensor) -> Tensor:
        """Three lines: the means of the last day and of the first, and the change over the last."""
        last, first = filled[:, -self.day :], filled[:, : self.day]
        return torch.stack([last.mean(1), first.mean(1), last[:, -1] - last[:, 0]], dim=1)

    def _joined(self, lines: list[Tensor]) -> Tensor:
        return torch.cat(lines, dim=1).index_select(2, self.read).flatten(1)

    def forward(self, own: Tensor, known: Tensor, around: Neighbours | None, moments: Tensor) -> Features:
        """`own` and its mask `known` are the station's look-back, as (batch, step, channel)."""
        if around is None:
            filled = fill_gaps(own, known)
        else:
            filled, around = self._filled(own, known, around)
        lagged = filled[:, self.settings.input_len - self.lags]
        shared = [] if around is None else self._around(lagged, around, moments)
        if self.day:
            shared.append(self._by_day(filled))
        recent = self._joined([*self._with_changes(lagged[:, :OWN_LAGS]), *shared])
        return Features(recent, self._joined([*self._with_changes(lagged), *shared]), filled)
