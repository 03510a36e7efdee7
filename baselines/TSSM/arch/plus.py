"""TSSM+: a station's climatology, plus a linear path and an MLP over what helps at a station.

    usual      usual.py      the climatology                                      (batch, step, variable)
    lookback   features.py   anomalies, their changes, the wind, the neighbours   (batch, feature)
    context    here          gaps, place, time, the usual day, inputs             (batch, feature)
    MLP        here          curves over the horizon, given at a few leads        (curve, batch, lead, output)
    guidance   guidance.py   a correction from the known inputs at each lead      (batch, lead, output)
    scans      tssm.py       a small TSSM over the anomalies, if asked for        (batch, lead, variable)

An *output* is a variable's anomaly or, with `direction="circular"`, one of the two parts of a direction.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, pad, softplus

from sensorcast.data.shape import Shape
from sensorcast.errors import UserError, unknown
from sensorcast.models.settings import read_settings
from sensorcast.ops.tracing import is_exporting

from .features import Features, Lookback, Neighbours
from .guidance import Guidance, InputContext
from .inputs import unused_inputs, usual_changes
from .layers import interpolation
from .settings import TSSMPlusSettings, data_settings, variable_names
from .surroundings import DEGREE, offsets, season_angle, solar_angle, waves
from .tssm import TSSM
from .usual import ROW_STRIDE, StationClimatology

if TYPE_CHECKING:
    from sensorcast.data.batches import Batches
    from sensorcast.data.task import Task

DIRECTIONS = ("plain", "circular")
KNOT_GROWTH = 1.3
IDENTITY_WIDTH, GLOBE_WIDTH, CLOCK_WIDTH = 16, 6, 6
UNNAMED_SHARE = 0.1  # of training samples lose their station's identity, as a new station has none
GAP_STEPS = 6  # the last steps over which gaps are counted
# The MLP's curves: the anomaly's level, two phases of its daily wave, both spreads, and weights for two daily cycles.
LEVEL, COSINE, SINE, BELOW, ABOVE, OWN_CYCLE, USUAL_CYCLE = range(7)
LINEAR_GAIN = 0.25  # Adam moves all of the linear path's many weights at once
CYCLE_GAIN = 2.0  # a daily cycle is small beside a year's
CHANGE_SIZE = 0.2  # a variable whose usual change is smaller has its differences scaled up to this
ROW_PRIOR = 5  # values' worth of no anomaly, for rows that are nearly empty
LEAST_SPREAD = 1e-3
FIRST_VECTOR = 0.1  # added to both parts of a direction, since a zero vector has no angle


def lead_knots(length: int) -> np.ndarray:
    """Leads at which the MLP forecasts: each step at first, then ever fewer."""
    knots = [1]
    while knots[-1] < length:
        knots.append(min(length, max(knots[-1] + 1, round(knots[-1] * KNOT_GROWTH))))
    return np.array(knots)


def _unused_fields(s: TSSMPlusSettings) -> tuple[str, ...]:
    unused = unused_inputs(s.known, s.past, s.static)
    if not (s.scans or (s.fold and (s.recent_rows or s.new_stations))):
        unused += ["history", "history_mask"]
    if not s.neighbours:
        unused += ["neighbours", "neighbours_mask", "neighbour_sites"]
    if not s.new_stations:
        unused.append("coordinates")
    if s.direction == "plain" or not s.circular:
        unused.append("targets")
    return tuple(unused)


def _scans(s: TSSMPlusSettings) -> TSSM:
    shared = ("input_len", "output_len", "num_variables", "dim", "states", "patch", "levels", "keep_size", "kernel")
    return TSSM({key: getattr(s, key) for key in shared} | {"every_year": False})


class TSSMPlus(nn.Module):
    trains_in_bfloat16 = True
    gives_quantiles = True
    places: Tensor  # (station, 3): latitude, longitude and elevation
    moments: Tensor  # (2, variable): the scaling's mean and deviation
    fading: Tensor  # (output * knot,). Far leads are mostly chance, which the MLP would learn by heart
    between_knots: Tensor  # (lead, knot)

    @staticmethod
    def sizes(shape: Shape) -> dict[str, Any]:
        own = {name: getattr(shape, name) for name in ("seconds", "stations", "neighbours", "fold")}
        return data_settings(shape) | own | {"variables": variable_names(shape)}

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        self.settings = s = read_settings(TSSMPlusSettings, config)
        if not s.stations:
            raise UserError("TSSM+ is for stations that share their variables. For a table, use TSSM or STID+.")
        if s.direction not in DIRECTIONS:
            raise unknown("MODEL.PARAM.direction", s.direction, DIRECTIONS)
        self.unused_fields = _unused_fields(s)
        self.usual = StationClimatology(s)
        self.lookback = Lookback(s)
        self.inputs = InputContext(s)
        knots = lead_knots(s.output_len)
        self.register_buffer("places", torch.zeros(s.stations, 3))
        self.register_buffer("moments", torch.zeros(2, s.num_variables))
        self.register_buffer("between_knots", interpolation(knots, np.arange(1, s.output_len + 1)), persistent=False)

        fading = torch.tensor(1 / (1 + knots / s.fading) if s.fading else np.ones(len(knots)), dtype=torch.float32)
        self.turning = list(s.circular) if s.direction == "circular" else []  # the angles forecast as vectors
        self.outputs = s.num_variables + 2 * len(self.turning)
        self.register_buffer("fading", fading.repeat(self.outputs), persistent=False)
        self.reads_rows = s.recent_rows and bool(s.fold)
        gap_width = len(s.circular) + 2 * s.num_variables
        place_width = IDENTITY_WIDTH + GLOBE_WIDTH + CLOCK_WIDTH if s.place else 0
        day_width = 3 * s.num_variables if self.lookback.day else 0
        curves = USUAL_CYCLE + 1 if self.lookback.day else ABOVE + 1

        first_identities = 0.1 * torch.randn(s.stations, IDENTITY_WIDTH)
        self.identity = nn.Embedding.from_pretrained(first_identities, freeze=False) if s.place else None
        context_width = gap_width + place_width + day_width
        self.first = nn.Linear(self.lookback.recent_width + context_width + self.inputs.width, s.hidden)
        self.layers = nn.ModuleList(nn.Linear(s.hidden, s.hidden) for _ in range(s.depth))
        self.drop = nn.Dropout(s.dropout)
        self.head = nn.Linear(s.hidden, curves * self.outputs * len(knots))
        linear_width = self.lookback.whole_width + self.inputs.width + (s.num_variables if self.reads_rows else 0)
        self.linear = nn.Linear(linear_width, self.outputs * len(knots)) if s.linear_path else None
        self.guidance = Guidance(s, self.inputs.known.width, self.outputs) if s.known else None
        self.scans = _scans(s) if s.scans else None
        for layer in (self.head, self.linear, self.scans and self.scans.head):  # it starts as climatology
            for parameter in layer.parameters() if layer else ():
                nn.init.zeros_(parameter)

    def fit_statistics(self, task: "Task", batches: "Batches") -> None:
        s = self.settings
        self.places.copy_(torch.tensor(np.nan_to_num(task.panel.coordinates)))
        self.moments.copy_(torch.stack([batches.scaler.mean, batches.scaler.std]))
        if s.anomalies:
            self.usual.fit(task, batches)
        if s.fitted_gains:
            self.lookback.gain[: s.num_variables] = (CHANGE_SIZE / usual_changes(task, batches)).clamp(min=1)

    def _station(self, given: dict[str, Any]) -> tuple[Tensor, Tensor, Tensor]:
        """Its place (batch, 3), and its climatology over the window and over every few steps of the past rows."""
        s, site, times = self.settings, given["site"], given["times"]
        row_times = self.usual.row_times(times)
        wanted = torch.cat([times, row_times[..., ::ROW_STRIDE].flatten(1)], dim=1) if self.reads_rows else times
        place, usual = self.places[site.clamp(min=0)], self.usual(site.clamp(min=0), wanted)
        if (s.new_stations and is_exporting()) or (not (self.training or is_exporting()) and site.min() < 0):
            if not s.new_stations:
                raise UserError("This TSSM+ run forecasts only the stations that it was fitted on. Fit it again.")
            own = [times[:, : s.input_len], given["inputs"], given["inputs_mask"]]
            if s.fold:
                rows = row_times, given["history"], given["history_mask"]
                own = [torch.cat([x, past.flatten(1, 2)], dim=1) for x, past in zip(own, rows, strict=True)]
            place = torch.where(site[:, None] < 0, given["coordinates"].nan_to_num(0.0), place)
            borrowed = self.usual.at_new_station(place, self.places, wanted, *own)
            usual = torch.where(site[:, None, None] < 0, borrowed, usual) if s.anomalies else usual
        return place, usual[:, : times.shape[1]], usual[:, times.shape[1] :]

    def _neighbours(self, given: dict[str, Any], place: Tensor) -> Neighbours | None:
        if not self.settings.neighbours:
            return None
        sites, values = given["neighbour_sites"].clamp(min=0), given["neighbours"]
        times = given["times"][:, None, self.settings.input_len - values.shape[2] : self.settings.input_len]
        channels = self.lookback.to_channels(values, given["neighbours_mask"], self.usual(sites, times), self.moments)
        return Neighbours(*channels, offsets(place, self.places[sites]))

    def _context(self, given: dict[str, Any], place: Tensor, usual: Tensor, filled: Tensor) -> list[Tensor]:
        """What only the MLP reads: the latest directions, the gaps, where and when it is, and the usual day."""
        s, site = self.settings, given["site"]
        gaps = 1 - given["inputs_mask"].to(filled.dtype)
        parts = [filled[:, -1, angle, None] for angle in s.circular] + [gaps[:, -1], gaps[:, -GAP_STEPS:].mean(1)]
        if self.identity is not None:
            named = site >= 0
            if self.training and s.new_stations:
                named = torch.rand(site.shape, device=site.device) >= UNNAMED_SHARE
            latitude, longitude, elevation = place.unbind(1)
            now = given["times"][:, s.input_len - 1]
            season = season_angle(now) + torch.pi * (latitude < 0)
            parts += [self.identity(site.clamp(min=0)) * named[:, None], waves(latitude * DEGREE)]
            parts += [waves(longitude * DEGREE), elevation[:, None] / 1000, latitude[:, None] / 90]
            parts += [waves(solar_angle(now, longitude), 2), waves(season)]
        if self.lookback.day:
            level, cycle = self._level_and_cycle(usual[:, : s.input_len])
            parts += [level, CYCLE_GAIN * cycle.abs().mean(1), cycle[:, -1]]
        return parts

    def _level_and_cycle(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The mean of the look-back's whole days (batch, series), and the mean day less that (batch, step, series)."""
        day = self.lookback.day
        mean_day = x[:, x.shape[1] % day :].unflatten(1, (-1, day)).mean(1)
        return mean_day.mean(1), mean_day - mean_day.mean(1, keepdim=True)

    def _rows_anomaly(self, given: dict[str, Any], usual: Tensor) -> Tensor:
        """(batch, variable): the past rows' mean. It would tell the MLP the date, so only the linear path reads it."""
        values, mask = (given[name][:, :, ::ROW_STRIDE].flatten(1, 2) for name in ("history", "history_mask"))
        return torch.where(mask, values - usual, 0.0).sum(1) / (mask.sum(1) + ROW_PRIOR)

    def _over_horizon(self, knots: Tensor) -> Tensor:
        """(batch, curve * output * knot) to (curve, batch, output, lead)."""
        by_curve = knots.unflatten(1, (-1, self.outputs, self.between_knots.shape[1])).transpose(0, 1)
        return by_curve.contiguous() @ self.between_knots.T

    def _daily(self, curves: Tensor, given: dict[str, Any], place: Tensor, usual: Tensor, features: Features) -> Tensor:
        """(batch, output, lead): the anomaly's daily wave, and its shares of the last days' cycle and the usual one."""
        s = self.settings
        longitude = place[:, 1] if s.place else torch.zeros_like(place[:, 1])
        angle = solar_angle(given["times"][:, None, s.input_len :], longitude[:, None, None])
        daily = curves[COSINE] * angle.cos() + curves[SINE] * angle.sin()
        if not self.lookback.day:
            return daily
        slots = torch.arange(s.output_len, device=usual.device) % self.lookback.day
        for curve, x in ((OWN_CYCLE, features.filled[..., : self.outputs]), (USUAL_CYCLE, CYCLE_GAIN * usual)):
            cycle = self._level_and_cycle(x[:, : s.input_len])[1].transpose(1, 2).index_select(2, slots)
            daily = daily + curves[curve] * pad(cycle, (0, 0, 0, self.outputs - cycle.shape[1]))
        return daily

    def _scanned(self, anomalies: Tensor, given: dict[str, Any], usual: Tensor) -> Tensor:
        assert self.scans is not None
        batch = [anomalies, given["inputs_mask"], given["history"] - usual[:, None], given["history_mask"]]
        if not self.training:
            return self.scans(*batch)["prediction"]
        count = max(1, round(len(usual) * self.settings.scan_share))
        return pad(self.scans(*(x[:count] for x in batch))["prediction"], (0, 0, 0, 0, 0, len(usual) - count))

    def _with_directions(self, prediction: Tensor, vectors: Tensor, targets: Tensor | None) -> Tensor:
        """Put the vectors' angles in their variables' places.

        In training, each is moved by whole turns to lie nearest its target. Any loss then goes the shorter way round.
        """
        series = list(prediction.unbind(-1))
        for place, variable in enumerate(self.turning):
            north, east = (vectors[..., 2 * place + part] + FIRST_VECTOR for part in (0, 1))
            mean, deviation = self.moments[:, variable]
            degrees = 180 + torch.atan2(-east, -north) / DEGREE  # from 0 to 360
            if self.training and targets is not None:
                degrees = degrees + 360 * ((targets[..., variable] * deviation + mean - degrees.detach()) / 360).round()
            series[variable] = (degrees - mean) / deviation
        return torch.stack(series, dim=-1)

    def forward(
        self,
        inputs: Tensor,
        inputs_mask: Tensor,
        site: Tensor,
        times: Tensor,
        history: Tensor | None = None,
        history_mask: Tensor | None = None,
        neighbours: Tensor | None = None,
        neighbours_mask: Tensor | None = None,
        neighbour_sites: Tensor | None = None,
        coordinates: Tensor | None = None,
        known: Tensor | None = None,
        known_mask: Tensor | None = None,
        past: Tensor | None = None,
        past_mask: Tensor | None = None,
        static: Tensor | None = None,
        static_mask: Tensor | None = None,
        targets: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """The median (batch, lead, variable) and its two spreads. `docs/models.md` gives the arguments' shapes."""
        given = dict(locals())  # the arguments by name, from which each part takes its own
        s, device = self.settings, inputs.device.type
        with torch.autocast(device, enabled=False):  # differences need all their digits
            place, usual, usual_rows = self._station(given)
            channels, seen = self.lookback.to_channels(inputs, inputs_mask, usual[:, : s.input_len], self.moments)
            features = self.lookback(channels, seen, self._neighbours(given, place), self.moments)
            context = self._context(given, place, usual, features.filled)
            briefs, known_features = self.inputs(given)
            rows = [self._rows_anomaly(given, usual_rows)] if self.reads_rows else []

        hidden = self.drop(gelu(self.first(torch.cat([features.recent, *context, *briefs], dim=1))))
        for layer in self.layers:
            hidden = hidden + self.drop(gelu(layer(hidden)))
        knots = self.head(hidden).float().unflatten(1, (-1, self.outputs * self.between_knots.shape[1]))

        with torch.autocast(device, enabled=False):
            curves = self._over_horizon((knots * self.fading).flatten(1))
            forecast = curves[LEVEL] + self._daily(curves, given, place, usual, features)
            if self.linear is not None:
                linear = self.linear(torch.cat([features.whole, *briefs, *rows], dim=1))
                forecast = forecast + LINEAR_GAIN * self._over_horizon(linear)[0]
            forecast = forecast.transpose(1, 2)
            spread = self._over_horizon(softplus(knots[:, BELOW : ABOVE + 1]).flatten(1) + LEAST_SPREAD)
            spread = spread[:, :, : s.num_variables].transpose(2, 3)
            if self.guidance is not None:
                correction, widening = self.guidance(known_features, forecast, usual[:, s.input_len :], hidden.float())
                forecast, spread = forecast + correction, spread * (2 * widening.sigmoid())
            prediction = usual[:, s.input_len :] + forecast[..., : s.num_variables]
            if self.scans is not None:
                prediction = prediction + self._scanned(channels[..., : s.num_variables], given, usual)
            if self.turning:
                prediction = self._with_directions(prediction, forecast[..., s.num_variables :], targets)
        return {"prediction": prediction, "spread": spread}
