"""TSSM+: climatology, plus a linear path, plus an MLP over what helps at a weather station, plus TSSM's scans."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, pad, softplus

from sensorcast.data.scaling import fill_gaps
from sensorcast.data.shape import Shape
from sensorcast.errors import UserError
from sensorcast.models.climatology import Climatology
from sensorcast.models.settings import read_settings

from .layers import interpolation
from .surroundings import DEGREE, fill_from_each_other, local_plane, season_angle, solar_angle, waves, wind_vector
from .tssm import TSSM

if TYPE_CHECKING:
    from sensorcast.data.batches import Batches
    from sensorcast.data.task import Task

VARIABLES, ANGLE, RATE, PRESSURE = 5, 2, 3, 4
LAGS = (1, 2, 3, 4, 6, 9, 12, 18, 24, 36, 48)  # the hours back that the linear path reads
# The MLP reads only the first few. Given more, it learns to recognise the training years' weather by heart.
OWN_LAGS, NEIGHBOUR_LAGS, SLOPE_LAGS = 8, 6, 2
CHANGE_GAIN, SLOPE_GAIN = 3.0, 4.0  # differences are small beside values
PRESSURE_GAIN = 4.0  # and those of pressure are smaller still, though they say the most


@dataclass(frozen=True)
class TSSMPlusSettings:
    input_len: int
    output_len: int
    stations: int = 0
    neighbours: int = 0
    hidden: int = 256
    depth: int = 4
    dropout: float = 0.2
    window: int = 61  # days that the climatology is smoothed over
    anomalies: bool = True
    wind_vector: bool = True
    changes: bool = True
    linear_path: bool = True
    place: bool = True  # position, elevation, identity and local solar time
    scans: bool = True
    scan_share: float = 0.06  # of each training batch that also runs the scans, which cost far more than the MLP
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
    trains_in_bfloat16 = True
    gives_quantiles = True
    places: Tensor
    moments: Tensor
    between_knots: Tensor
    lags: Tensor
    directionless: Tensor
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
        knots, channels = lead_knots(s.output_len), torch.arange(VARIABLES + 2 * s.wind_vector)
        self.register_buffer("lags", torch.tensor(LAGS).clamp(max=s.input_len), False)
        self.register_buffer("between_knots", interpolation(knots, np.arange(1, s.output_len + 1)), False)
        self.register_buffer("gain", 1 + (PRESSURE_GAIN - 1) * (channels == PRESSURE), False)
        self.register_buffer("directionless", channels[(channels != ANGLE) | (not s.wind_vector)], False)

        around = ((1 + s.changes) * NEIGHBOUR_LAGS - s.changes + 3 * SLOPE_LAGS) * bool(s.neighbours)
        recent, whole = (
            ((1 + s.changes) * n - s.changes + around) * len(self.directionless) for n in (OWN_LAGS, len(LAGS))
        )
        self.identity = nn.Embedding(s.stations, 16, _weight=0.1 * torch.randn(s.stations, 16)) if s.place else None
        self.first = nn.Linear(recent + 1 + 2 * VARIABLES + (16 + 6 + 4 + 2) * s.place, s.hidden)
        self.layers = nn.ModuleList(nn.Linear(s.hidden, s.hidden) for _ in range(s.depth))
        self.drop = nn.Dropout(s.dropout)
        # At each knot: the median's level, the two phases of its daily wave, and both spreads.
        self.head = nn.Linear(s.hidden, len(knots) * 5 * VARIABLES)
        self.linear = nn.Linear(whole, len(knots) * VARIABLES) if s.linear_path else None
        scan_keys = ("input_len", "output_len", "dim", "states", "patch", "levels", "kernel")
        scans = {key: getattr(s, key) for key in scan_keys} | {"num_variables": VARIABLES, "every_year": False}
        self.scans = TSSM(scans) if s.scans else None
        for layer in (self.head, self.linear, self.scans and self.scans.head):  # it starts as climatology
            for parameter in layer.parameters() if layer else ():
                nn.init.zeros_(parameter)

    def fit_statistics(self, task: "Task", batches: "Batches") -> None:
        self.places.copy_(torch.tensor(np.nan_to_num(task.panel.coordinates)))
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

    def _filled(
        self, own: Tensor, known: Tensor, past: Tensor, values: Tensor, mask: Tensor, sites: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The station's channels and its neighbours', with the last hours' gaps filled, and the neighbours' mask."""
        hours = values.shape[2]
        values, mask = self._channels(values, mask, self.usual(sites, past[:, None, -hours:]))
        together = (torch.cat([one[:, None, -hours:], rest], dim=1) for one, rest in ((own, values), (known, mask)))
        filled, seen = fill_from_each_other(*together)
        own = fill_gaps(own, known)
        recent = torch.where(seen.any(1), filled[:, 0], own[:, -hours:])
        return torch.cat([own[:, :-hours], recent], dim=1), filled[:, 1:], seen[:, 1:]

    def _around(self, own: Tensor, site: Tensor, values: Tensor, seen: Tensor, sites: Tensor) -> list[Tensor]:
        """The neighbours' mean and slopes, and the station's departure from them."""
        own, values = own[:, :NEIGHBOUR_LAGS], values.index_select(2, values.shape[2] - self.lags[:NEIGHBOUR_LAGS])
        values, mask = values * seen, seen.expand_as(values)
        plane = local_plane(values.flatten(2), mask.flatten(2), self.places[site], self.places[sites])
        mean, east, north = plane.unflatten(2, own.shape[1:]).unbind(1)
        mean = torch.where(mask.any(1), mean, own)
        slopes = (self.gain * x[:, :SLOPE_LAGS] for x in (SLOPE_GAIN * east, SLOPE_GAIN * north, own - mean))
        return [*self._with_changes(mean), *slopes]

    def _joined(self, parts: list[Tensor]) -> Tensor:
        """Direction as a number jumps at north, so its history is left to the wind vector."""
        return torch.cat(parts, dim=1).index_select(2, self.directionless).flatten(1)

    def _where_and_when(self, site: Tensor, now: Tensor) -> list[Tensor]:
        if self.identity is None:
            return []
        latitude, longitude, elevation = self.places[site].unbind(1)
        globe = [waves(latitude * DEGREE), waves(longitude * DEGREE), elevation[:, None] / 1000, latitude[:, None] / 90]
        season = season_angle(now) + torch.pi * (latitude < 0)
        return [self.identity(site), *globe, waves(solar_angle(now, longitude), 2), waves(season)]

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
        s, exact = self.settings, partial(torch.autocast, inputs.device.type, enabled=False)
        past, future = times.split([s.input_len, s.output_len], dim=1)
        with exact():  # differences need all their digits
            usual = self.usual(site, times)
            channels, known = self._channels(inputs, inputs_mask, usual[:, : s.input_len])
            gaps, lags, around = 1 - inputs_mask.to(inputs.dtype), s.input_len - self.lags, list[Tensor]()
            if s.neighbours:
                sites = neighbour_sites.clamp(min=0)
                own, others, seen = self._filled(channels, known, past, neighbours, neighbours_mask, sites)
                own = own[:, lags]
                around = self._around(own, site, others, seen, sites)
            else:
                own = fill_gaps(channels, known)[:, lags]
            recent, whole = (self._joined([*self._with_changes(x), *around]) for x in (own[:, :OWN_LAGS], own))
            context = [own[:, :1, ANGLE], gaps[:, -1], gaps[:, -6:].mean(1), *self._where_and_when(site, past[:, -1])]

        hidden = self.drop(gelu(self.first(torch.cat([recent, *context], dim=1))))
        for layer in self.layers:
            hidden = hidden + self.drop(gelu(layer(hidden)))
        out = (
            self.head(hidden).float().unflatten(1, (5, VARIABLES, -1)).transpose(0, 1)
        )  # (part, batch, variable, knot)

        with exact():
            level, cosine, sine = out[:3].contiguous() @ self.between_knots.T
            if self.linear is not None:  # scaled down, since Adam moves all of its many weights at once
                level = level + 0.25 * self.linear(whole).unflatten(1, (VARIABLES, -1)) @ self.between_knots.T
            angle = solar_angle(future[:, None], self.places[site, 1, None, None] * s.place)
            anomaly = (level + cosine * angle.cos() + sine * angle.sin()).transpose(1, 2)
            if self.scans is not None:
                anomaly = anomaly + self._scanned(channels[..., :VARIABLES], inputs_mask, history, history_mask, usual)
            spread = ((softplus(out[3:].contiguous()) + 1e-3) @ self.between_knots.T).transpose(2, 3)
        return {"prediction": usual[:, s.input_len :] + anomaly, "spread": spread}
