"""Plain forecasts that a trained model should beat. None has anything for an optimiser to learn."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from sensorcast.data.clock import DAY
from sensorcast.data.scaling import fill_gaps
from sensorcast.data.shape import Shape
from sensorcast.families import Range, Recipe, Space
from sensorcast.models.climatology import Climatology
from sensorcast.models.least_squares import Samples, least_squares
from sensorcast.models.settings import read_settings
from sensorcast.models.training_windows import training_batches

if TYPE_CHECKING:
    from sensorcast.data.batches import Batch, Batches
    from sensorcast.data.task import Task

MOST_SAMPLES = 200_000  # least squares takes an even sample of the training windows
FEWEST_WINDOWS = 2000
VAR_INPUTS = 1024
MOST_SEASONS = 3  # how far back a seasonal repeat looks for a value that the last season lacks
PAST_PERIODS = 9
LEAST_SPREAD = 1e-3
RIDGE_SPACE: Space = {"MODEL.PARAM.alpha": Range(1e-6, 1.0, log=True)}


@dataclass(frozen=True)
class ReferenceSettings:
    input_len: int
    output_len: int
    series: int
    seconds: int
    stations: int = 0
    season: int = 1  # steps that are repeated
    period: str = "year"  # of the climatology
    alpha: float = 1e-3  # the ridge penalty, per sample
    # Whether a gap in the look-back is filled along the season's cycle, or else by the value before it.
    # The recipes turn it on. It is off in stored runs that lack it, so that they keep their forecasts.
    seasonal_gaps: bool = False


class Reference(nn.Module):
    @staticmethod
    def sizes(shape: Shape) -> dict[str, int]:
        return {name: getattr(shape, name) for name in ("input_len", "output_len", "series", "seconds", "stations")}

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        self.settings = read_settings(ReferenceSettings, config)


class Repeat(Reference):
    """The last `season` steps, over and over."""

    def _last_season(self, inputs: Tensor, mask: Tensor) -> Tensor:
        """A gap takes the value of the latest season that has one, or else the last value before it."""
        season = self.settings.season
        last = fill_gaps(inputs, mask)[:, -season:]
        seasons = inputs.shape[1] // season if self.settings.seasonal_gaps else 0
        for age in range(seasons, 0, -1):
            start = inputs.shape[1] - age * season
            steps = slice(start, start + season)
            last = torch.where(mask[:, steps], inputs[:, steps], last)
        return last

    def forward(self, inputs: Tensor, inputs_mask: Tensor) -> Tensor:
        last = self._last_season(inputs, inputs_mask)
        length = self.settings.output_len
        return last.repeat(1, math.ceil(length / last.shape[1]), 1)[:, :length]


class PastPeriods(Reference):
    """The same window in each past period, as an ensemble. The forecast is its mean."""

    def forward(self, inputs: Tensor, inputs_mask: Tensor, history: Tensor, history_mask: Tensor) -> dict[str, Tensor]:
        past = history[:, :, -self.settings.output_len :].transpose(0, 1)
        seen = history_mask[:, :, -self.settings.output_len :].transpose(0, 1)
        mean = past.sum(0) / seen.sum(0).clamp(min=1)
        if self.settings.seasonal_gaps:  # a series that has no past period yet stays at its recent level
            recent = inputs.sum(1, keepdim=True) / inputs_mask.sum(1, keepdim=True).clamp(min=1)
            mean = torch.where(seen.any(0), mean, recent)
        return {"prediction": mean, "members": past.where(seen, torch.nan)}


def _climatology(settings: ReferenceSettings) -> Climatology:
    return Climatology(settings.stations, settings.series, settings.seconds, settings.period)


class Usual(Reference):
    """Climatology. Its spread is the usual size of an anomaly at that time."""

    gives_quantiles = True

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__(config)
        self.usual = _climatology(self.settings)
        self.size = _climatology(self.settings)

    def fit_statistics(self, task: "Task", batches: "Batches") -> None:
        self.usual.fit(task, batches)
        self.size.fit(task, batches, lambda values, site, times: (values - self.usual(site, times)).abs())

    def forward(self, inputs: Tensor, site: Tensor, times: Tensor) -> dict[str, Tensor]:
        future = times[:, -self.settings.output_len :]
        spread = self.size(site, future) + LEAST_SPREAD
        return {"prediction": self.usual(site, future), "spread": torch.stack([spread, spread])}


class Ridge(Reference):
    """One linear map from past anomalies to future ones: over a site's variables together, or series by series."""

    weight: Tensor

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__(config)
        settings = self.settings
        self.usual = _climatology(settings)
        self.joint = settings.series if settings.stations else 1  # the series in one sample
        inputs = settings.input_len * self.joint
        self.register_buffer("weight", torch.zeros(inputs + 1, settings.output_len * self.joint))

    def _samples(self, values: Tensor) -> Tensor:
        """(window, step, series) as (sample, joint series * step)."""
        return values.transpose(1, 2).reshape(-1, values.shape[1] * self.joint)

    def _anomalies(self, inputs: Tensor, mask: Tensor, site: Tensor, times: Tensor) -> tuple[Tensor, Tensor]:
        """The look-back's anomalies as samples, and the usual values over the horizon."""
        past, future = self.usual(site, times).split([inputs.shape[1], self.settings.output_len], dim=1)
        if self.settings.seasonal_gaps:
            anomalies = fill_gaps((inputs - past) * mask, mask)
        else:
            anomalies = fill_gaps(inputs, mask) - past
        return self._samples(anomalies), future

    def fit_statistics(self, task: "Task", batches: "Batches") -> None:
        def samples(batch: "Batch") -> Samples:
            past, usual = self._anomalies(batch["inputs"], batch["inputs_mask"], batch["site"], batch["times"])
            return Samples(past, self._samples(batch["targets"] - usual), self._samples(batch["targets_mask"]))

        self.usual.fit(task, batches)
        most = max(FEWEST_WINDOWS, MOST_SAMPLES * self.joint // self.settings.series)
        windows = training_batches(task, batches, ("inputs_mask", "site", "times"), most)
        self.weight = least_squares(map(samples, windows), self.settings.alpha)

    def forward(self, inputs: Tensor, inputs_mask: Tensor, site: Tensor, times: Tensor) -> Tensor:
        past, usual = self._anomalies(inputs, inputs_mask, site, times)
        anomalies = torch.addmm(self.weight[-1], past, self.weight[:-1])
        return usual + anomalies.view(-1, self.settings.series, self.settings.output_len).transpose(1, 2)


class VAR(Reference):
    """A vector autoregression one step ahead, iterated. It has as many lags as keep it to about a thousand inputs."""

    weight: Tensor

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__(config)
        series = self.settings.series
        self.lags = max(1, min(self.settings.input_len, VAR_INPUTS // series))
        self.register_buffer("weight", torch.zeros(self.lags * series + 1, series))

    def _state(self, inputs: Tensor) -> Tensor:
        return inputs[:, -self.lags :].flatten(1)

    def fit_statistics(self, task: "Task", batches: "Batches") -> None:
        def samples(batch: "Batch") -> Samples:
            return Samples(self._state(batch["inputs"]), batch["targets"][:, 0], batch["targets_mask"][:, 0])

        windows = training_batches(task, batches, (), MOST_SAMPLES)
        self.weight = least_squares(map(samples, windows), self.settings.alpha)
        # A series that starts after the training period has no equation, so it keeps its last value.
        unseen = (self.weight == 0).all(0).nonzero()[:, 0]
        self.weight[(self.lags - 1) * self.settings.series + unseen, unseen] = 1.0

    def forward(self, inputs: Tensor) -> Tensor:
        state = self._state(inputs)
        steps = []
        for _ in range(self.settings.output_len):
            steps.append(torch.addmm(self.weight[-1], state, self.weight[:-1]))
            state = torch.cat([state[:, self.settings.series :], steps[-1]], dim=1)
        return torch.stack(steps, dim=1)


def _recipe(kind: type[Reference], **param: Any) -> dict[str, Any]:
    return {"MODEL.ARCH": f"{__name__}:{kind.__name__}", "MODEL.PARAM": param, "DATASET.PARAM.null_is_gap": True}


def _seasonal(shape: Shape, season: int) -> dict[str, Any]:
    seasons = max(1, min(MOST_SEASONS, shape.training_steps // (2 * season)))
    lookback = max(seasons * season, shape.input_len)
    return _recipe(Repeat, season=season, seasonal_gaps=True) | {"DATASET.PARAM.lookback": lookback}


def _historical_inertia(shape: Shape) -> dict[str, Any]:
    """As published, it repeats a null reading like any other."""
    return _recipe(Repeat, season=min(shape.output_len, shape.input_len)) | {"DATASET.PARAM.null_is_gap": False}


def _period(shape: Shape) -> str:
    return "year" if shape.stations or "year" in shape.fold or shape.seconds > DAY else "week"


def _past_periods(shape: Shape) -> dict[str, Any]:
    return _recipe(PastPeriods, seasonal_gaps=True) | {"DATASET.PARAM.fold": {_period(shape): PAST_PERIODS}}


RECIPES: dict[str, Recipe] = {
    "last": lambda shape: _recipe(Repeat, season=1),
    "HI": _historical_inertia,
    "seasonal": lambda shape: _seasonal(shape, shape.season),
    "weekly": lambda shape: _seasonal(shape, shape.season * (7 if shape.seconds < DAY else 1)),
    "climatology": lambda shape: _recipe(Usual, period=_period(shape)),
    "past_years": _past_periods,
    "ridge": lambda shape: _recipe(Ridge, period=_period(shape), seasonal_gaps=True),
    "VAR": lambda shape: _recipe(VAR),
}
