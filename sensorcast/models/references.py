"""Plain forecasts that a trained model should beat. None has anything for an optimiser to learn."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from sensorcast.data.clock import DAY
from sensorcast.data.shape import Shape
from sensorcast.families import Recipe
from sensorcast.models.climatology import Climatology
from sensorcast.models.settings import read_settings

if TYPE_CHECKING:
    from sensorcast.data.batches import Batch, Batches
    from sensorcast.data.task import Task

MOST_WINDOWS = 200_000  # least squares takes an even sample of the training windows
VAR_INPUTS = 1024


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


class Reference(nn.Module):
    @staticmethod
    def sizes(shape: Shape) -> dict[str, int]:
        return {name: getattr(shape, name) for name in ("input_len", "output_len", "series", "seconds", "stations")}

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        self.settings = read_settings(ReferenceSettings, config)


class Repeat(Reference):
    """The last `season` steps, over and over."""

    def forward(self, inputs: Tensor) -> Tensor:
        last, length = inputs[:, -self.settings.season :], self.settings.output_len
        return last.repeat(1, -(-length // last.shape[1]), 1)[:, :length]


class PastPeriods(Reference):
    """The same window in each past period, as an ensemble. The forecast is its mean."""

    def forward(self, inputs: Tensor, history: Tensor, history_mask: Tensor) -> dict[str, Tensor]:
        past, seen = (x[:, :, -self.settings.output_len :].transpose(0, 1) for x in (history, history_mask))
        return {"prediction": past.sum(0) / seen.sum(0).clamp(min=1), "members": past.where(seen, torch.nan)}


class _WithClimatology(Reference):
    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__(config)
        s = self.settings
        self.usual = Climatology(s.stations, s.series, s.seconds, s.period)


class Usual(_WithClimatology):
    """Climatology. Its spread is the usual size of an anomaly at that time."""

    gives_quantiles = True

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__(config)
        s = self.settings
        self.size = Climatology(s.stations, s.series, s.seconds, s.period)

    def fit_statistics(self, task: "Task", batches: "Batches") -> None:
        self.usual.fit(task, batches)
        self.size.fit(task, batches, lambda values, site, times: (values - self.usual(site, times)).abs())

    def forward(self, inputs: Tensor, site: Tensor, times: Tensor) -> dict[str, Tensor]:
        future = times[:, -self.settings.output_len :]
        spread = self.size(site, future) + 1e-3
        return {"prediction": self.usual(site, future), "spread": torch.stack([spread, spread])}


def _training_batches(task: "Task", batches: "Batches", fields: tuple[str, ...], most: int) -> Iterator["Batch"]:
    index, framing = task.index("train"), task.framing
    numbers = np.linspace(0, len(index) - 1, min(len(index), most)).astype(int)
    size = max(1, 2**22 // ((framing.input_len + framing.output_len) * len(task.panel.series)))
    for first in range(0, len(numbers), size):
        site, origin = index.locate(numbers[first : first + size])
        yield batches.inputs(site, origin, fields) | batches.targets(
            task.windows.targets(site, origin, framing.output_len)
        )


def _least_squares(samples: Iterator[tuple[Tensor, Tensor]], alpha: float) -> Tensor:
    """The ridge solution, with an unpenalised intercept as its last row."""
    gram = cross = torch.zeros((), dtype=torch.float64)
    for x, y in samples:
        x = nn.functional.pad(x, (0, 1), value=1.0)
        gram, cross = gram + (x.T @ x).double(), cross + (x.T @ y).double()
    penalty = torch.full_like(gram[0], alpha * float(gram[-1, -1]) + 1e-6)
    penalty[-1] = 1e-6
    return torch.linalg.solve(gram + penalty.diag(), cross).float()


class Ridge(_WithClimatology):
    """One linear map from past anomalies to future ones: over a station's variables together, or series by series."""

    weight: Tensor

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__(config)
        s = self.settings
        self.joint = s.series if s.stations else 1
        self.register_buffer("weight", torch.zeros(s.input_len * self.joint + 1, s.output_len * self.joint))

    def _rows(self, x: Tensor) -> Tensor:
        return x.transpose(1, 2).reshape(-1, x.shape[1] * self.joint)

    def _anomalies(self, inputs: Tensor, site: Tensor, times: Tensor) -> tuple[Tensor, Tensor]:
        past, future = self.usual(site, times).split([inputs.shape[1], self.settings.output_len], dim=1)
        return self._rows(inputs - past), future

    def fit_statistics(self, task: "Task", batches: "Batches") -> None:
        def sample(batch: "Batch") -> tuple[Tensor, Tensor]:
            x, usual = self._anomalies(batch["inputs"], batch["site"], batch["times"])
            return x, self._rows((batch["targets"] - usual) * batch["targets_mask"])

        self.usual.fit(task, batches)
        most = max(2000, MOST_WINDOWS * self.joint // self.settings.series)
        self.weight = _least_squares(
            map(sample, _training_batches(task, batches, ("site", "times"), most)), self.settings.alpha
        )

    def forward(self, inputs: Tensor, site: Tensor, times: Tensor) -> Tensor:
        x, usual = self._anomalies(inputs, site, times)
        anomalies = torch.addmm(self.weight[-1], x, self.weight[:-1])
        return usual + anomalies.view(-1, self.settings.series, self.settings.output_len).transpose(1, 2)


class VAR(Reference):
    """A vector autoregression one step ahead, iterated. It has as many lags as keep it to about a thousand inputs."""

    weight: Tensor

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__(config)
        s = self.settings
        self.lags = max(1, min(s.input_len, VAR_INPUTS // s.series))
        self.register_buffer("weight", torch.zeros(self.lags * s.series + 1, s.series))

    def fit_statistics(self, task: "Task", batches: "Batches") -> None:
        def sample(batch: "Batch") -> tuple[Tensor, Tensor]:
            following = torch.where(batch["targets_mask"][:, 0], batch["targets"][:, 0], batch["inputs"][:, -1])
            return batch["inputs"][:, -self.lags :].flatten(1), following

        self.weight = _least_squares(
            map(sample, _training_batches(task, batches, (), MOST_WINDOWS)), self.settings.alpha
        )

    def forward(self, inputs: Tensor) -> Tensor:
        state, steps = inputs[:, -self.lags :].flatten(1), []
        for _ in range(self.settings.output_len):
            steps.append(torch.addmm(self.weight[-1], state, self.weight[:-1]))
            state = torch.cat([state[:, self.settings.series :], steps[-1]], dim=1)
        return torch.stack(steps, dim=1)


def _recipe(kind: type[Reference], **param: Any) -> dict[str, Any]:
    return {"MODEL.ARCH": f"{__name__}:{kind.__name__}", "MODEL.PARAM": param}


def _repeat(shape: Shape, season: int) -> dict[str, Any]:
    return _recipe(Repeat, season=season) | {"DATASET.PARAM.lookback": max(season, shape.input_len)}


def _period(shape: Shape) -> str:
    return "year" if shape.stations or "year" in shape.fold or shape.seconds > DAY else "week"


RECIPES: dict[str, Recipe] = {
    "last": lambda shape: _repeat(shape, 1),
    "HI": lambda shape: _repeat(shape, min(shape.output_len, shape.input_len)),
    "seasonal": lambda shape: _repeat(shape, shape.season),
    "weekly": lambda shape: _repeat(shape, shape.season * (7 if shape.seconds < DAY else 1)),
    "climatology": lambda shape: _recipe(Usual, period=_period(shape)),
    "past_years": lambda shape: _recipe(PastPeriods) | {"DATASET.PARAM.fold": {_period(shape): 9}},
    "ridge": lambda shape: _recipe(Ridge, period=_period(shape)),
    "VAR": lambda shape: _recipe(VAR),
}
