"""TSSM+: climatology, plus a linear path, plus an MLP over what helps at a weather station, plus TSSM's scans."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad, softplus

from sensorcast.data.scaling import fill_gaps
from sensorcast.data.shape import Shape
from sensorcast.errors import UserError
from sensorcast.models.climatology import Climatology
from sensorcast.settings import read_settings

from .layers import interpolation
from .surroundings import DEGREE, local_plane, season_angle, solar_angle, waves, wind_vector
from .tssm import TSSM

if TYPE_CHECKING:
    from sensorcast.data.batches import Batches
    from sensorcast.data.task import Task

VARIABLES, ANGLE, RATE, PRESSURE = 5, 2, 3, 4
LAGS = (1, 2, 3, 4, 6, 9, 12, 18, 24, 36, 48)  # the hours back at which the MLP looks
CHANGE_GAIN, SLOPE_GAIN = 3.0, 4.0  # differences are small beside values
PRESSURE_GAIN = 4.0  # and those of pressure are smaller still, though they say the most


@dataclass(frozen=True)
class TSSMPlusSettings:
    input_len: int
    output_len: int
    stations: int = 0
    neighbours: int = 0
    hidden: int = 256
    dropout: float = 0.1
    window: int = 61  # days that the climatology is smoothed over
    anomalies: bool = True
    wind_vector: bool = True
    changes: bool = True
    linear_path: bool = True
    place: bool = True  # position, elevation, identity, season and local solar time
    scans: bool = True
    scan_share: float = 0.125  # of each training batch that also runs the scans, which cost far more than the MLP
    dim: int = 32
    states: int = 4
    patch: int = 24
    levels: int = 1
    kernel: str = "auto"


def lead_knots(length: int) -> np.ndarray:
    """Leads at which the MLP forecasts: each hour at first, then ever fewer."""
    knots = [1]
    while knots[-1] < length:
        knots.append(min(length, max(knots[-1] + 1, round(knots[-1] * 1.3))))
    return np.array(knots)


class TSSMPlus(nn.Module):
    gives_quantiles = True
    places: Tensor
    moments: Tensor
    between_knots: Tensor
    lags: Tensor
    gain: Tensor

    @staticmethod
    def sizes(shape: Shape) -> dict[str, int]:
        return {name: getattr(shape, name) for name in ("input_len", "output_len", "stations", "neighbours")}

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        self.settings = s = read_settings(TSSMPlusSettings, config)
        if not s.stations:
            raise UserError("TSSM+ is for weather stations. For a table, use TSSM or STID+.")
        self.unused_fields = ("history", "history_mask") * (not s.scans)
        self.unused_fields += ("neighbours", "neighbours_mask", "neighbour_sites") * (not s.neighbours)
        self.usual = Climatology(s.stations, VARIABLES, 3600, window=s.window)
        self.register_buffer("places", torch.zeros(s.stations, 3))
        self.register_buffer("moments", torch.zeros(2, VARIABLES))
        lags, knots = [s.input_len - lag for lag in LAGS if lag <= s.input_len], lead_knots(s.output_len)
        channels = VARIABLES + 2 * s.wind_vector
        self.register_buffer("lags", torch.tensor(lags), False)
        self.register_buffer("between_knots", interpolation(knots, np.arange(1, s.output_len + 1)), False)
        self.register_buffer("gain", 1 + (PRESSURE_GAIN - 1) * (torch.arange(channels) == PRESSURE), False)

        seen = len(lags) * channels
        weather = seen + (seen - channels) * s.changes + 4 * seen * bool(s.neighbours)
        weather += (seen - channels) * (s.changes and bool(s.neighbours))
        self.identity = nn.Embedding(s.stations, 16, _weight=0.1 * torch.randn(s.stations, 16)) if s.place else None
        self.first = nn.Linear(weather + 3 * VARIABLES + (16 + 6 + 4 + 4) * s.place, s.hidden)
        self.second = nn.Sequential(nn.Linear(s.hidden, s.hidden), nn.GELU(), nn.Dropout(s.dropout))
        self.drop = nn.Dropout(s.dropout)
        # For the median and both spreads, at each knot: a level, and the two phases of a daily wave.
        self.head = nn.Linear(s.hidden, len(knots) * 9 * VARIABLES)
        self.linear = nn.Linear(weather, len(knots) * VARIABLES) if s.linear_path else None
        scan_keys = ("input_len", "output_len", "dim", "states", "patch", "levels", "kernel")
        scans = {key: getattr(s, key) for key in scan_keys} | {"num_variables": VARIABLES, "every_year": False}
        self.scans = TSSM(scans) if s.scans else None
        for layer in (self.head, self.linear, self.scans and self.scans.head):  # it starts as climatology
            for parameter in layer.parameters() if layer else ():
                nn.init.zeros_(parameter)

    def fit_statistics(self, task: "Task", batches: "Batches") -> None:
        assert task.panel.stations is not None
        self.places.copy_(torch.tensor(np.nan_to_num(task.panel.stations.coordinates)))
        self.moments.copy_(torch.stack([batches.scaler.mean, batches.scaler.std]))
        if self.settings.anomalies:
            self.usual.fit(task, batches)

    def _channels(self, values: Tensor, mask: Tensor, usual: Tensor) -> tuple[Tensor, Tensor]:
        """Anomalies, and then the wind's two parts. Gaps are zero."""
        anomalies = torch.where(mask, values - usual, 0.0)
        if not self.settings.wind_vector:
            return anomalies, mask
        raw = torch.where(mask, values, 0.0) * self.moments[1] + self.moments[0]
        vector, known = wind_vector(raw[..., ANGLE], raw[..., RATE], mask[..., ANGLE], mask[..., RATE])
        return torch.cat([anomalies, vector / (2 * self.moments[1, RATE])], dim=-1), torch.cat([mask, known], dim=-1)

    def _with_changes(self, x: Tensor) -> list[Tensor]:
        return [x, CHANGE_GAIN * self.gain * (x[:, :-1] - x[:, 1:])] if self.settings.changes else [x]

    def _around(
        self, own: Tensor, site: Tensor, times: Tensor, values: Tensor, mask: Tensor, sites: Tensor
    ) -> list[Tensor]:
        """The neighbours' mean and slopes, and the station's departure from them."""
        values, mask, sites = values[:, :, self.lags], mask[:, :, self.lags], sites.clamp(min=0)
        values, mask = self._channels(values, mask, self.usual(sites, times[:, None, self.lags]))
        plane = local_plane(values.flatten(2), mask.flatten(2), self.places[site], self.places[sites])
        mean, east, north = plane.unflatten(2, own.shape[1:]).unbind(1)
        mean = torch.where(mask.any(1), mean, own)
        return [
            *self._with_changes(mean),
            *(SLOPE_GAIN * self.gain * x for x in (east, north)),
            self.gain * (own - mean),
        ]

    def _where_and_when(self, site: Tensor, now: Tensor) -> list[Tensor]:
        if self.identity is None:
            return []
        latitude, longitude, elevation = self.places[site].unbind(1)
        globe = [waves(latitude * DEGREE), waves(longitude * DEGREE), elevation[:, None] / 1000, latitude[:, None] / 90]
        season = season_angle(now) + torch.pi * (latitude < 0)
        return [self.identity(site), *globe, waves(solar_angle(now, longitude), 2), waves(season, 2)]

    def _scanned(self, anomalies: Tensor, mask: Tensor, history: Tensor, history_mask: Tensor, usual: Tensor) -> Tensor:
        assert self.scans is not None
        if not self.training:
            return self.scans(anomalies, mask, history - usual[:, None], history_mask)["prediction"]
        count = max(1, round(len(mask) * self.settings.scan_share))
        found = self.scans(anomalies[:count], mask[:count], history[:count] - usual[:count, None], history_mask[:count])
        return pad(found["prediction"], (0, 0, 0, 0, 0, len(mask) - count))

    def forward(
        self,
        inputs: Tensor,
        inputs_mask: Tensor,
        site: Tensor,
        times: Tensor,
        history: Any = None,
        history_mask: Any = None,
        neighbours: Any = None,
        neighbours_mask: Any = None,
        neighbour_sites: Any = None,
    ) -> dict[str, Tensor]:
        s, usual = self.settings, self.usual(site, times)
        channels, known = self._channels(inputs, inputs_mask, usual[:, : s.input_len])
        own = fill_gaps(channels, known)[:, self.lags]
        parts = self._with_changes(own)
        if s.neighbours:
            parts += self._around(own, site, times, neighbours, neighbours_mask, neighbour_sites)
        weather = torch.cat([part.flatten(1) for part in parts], dim=1)
        gaps = 1 - inputs_mask.to(inputs.dtype)
        context = [usual[:, s.input_len - 1], gaps[:, -1], gaps[:, -6:].mean(1)]
        features = torch.cat([weather, *context, *self._where_and_when(site, times[:, s.input_len - 1])], dim=1)

        hidden = self.drop(nn.functional.gelu(self.first(features)))
        out = self.head(hidden + self.second(hidden)).unflatten(1, (self.between_knots.shape[1], -1))
        if self.linear is not None:  # scaled down, since Adam moves all of its many weights at once
            out = out + pad(0.25 * self.linear(weather).unflatten(1, (-1, VARIABLES)), (0, 8 * VARIABLES))
        level, cosine, sine = (self.between_knots @ out).chunk(3, dim=-1)
        day = waves(solar_angle(times[:, s.input_len :], self.places[site, 1:2] * s.place))
        anomaly, below, above = (level + cosine * day[..., :1] + sine * day[..., 1:]).chunk(3, dim=-1)
        if self.scans is not None:
            anomaly = anomaly + self._scanned(channels[..., :VARIABLES], inputs_mask, history, history_mask, usual)
        return {"prediction": usual[:, s.input_len :] + anomaly, "spread": softplus(torch.stack([below, above])) + 1e-3}
