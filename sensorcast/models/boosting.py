"""Gradient boosting on lags, the calendar and the inputs: the usual choice of a practitioner.

One set of trees serves every series and every lead. It forecasts the median directly, as a departure from the series'
recent level. Two smaller sets, fitted on its errors, give the 10th and 90th percentiles.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from sensorcast.data.clock import DAY
from sensorcast.data.shape import Shape
from sensorcast.errors import UserError
from sensorcast.families import Range, Space
from sensorcast.models.calling import fields_of
from sensorcast.models.climatology import YEAR
from sensorcast.models.settings import read_settings
from sensorcast.models.training_windows import training_batches
from sensorcast.models.trees import Trees

if TYPE_CHECKING:
    from sensorcast.data.batches import Batches
    from sensorcast.data.task import Task

RECENT_LAGS = 6
SEASONS = 7  # in the look-back, which for steps under a day is a week
SHORTEST_SEASON = 4  # data with no cycle still gets lags this far apart
LONGEST_LOOKBACK = 2016  # a week of five-minute steps
FEWEST_WINDOWS = 32
SMALLEST_LEAF = 30
SAMPLES_AT_ONCE = 20_000  # in a forecast. Each tree walks them all, so they should fit in the processor's cache
PERCENTILE_SHARE = 0.2  # of the median's trees, for each percentile
SPACE: Space = {
    "MODEL.PARAM.rate": Range(0.02, 0.3, log=True),
    "MODEL.PARAM.leaves": Range(8, 128, log=True),
    "MODEL.PARAM.trees": Range(100, 800, log=True),
}


@dataclass(frozen=True)
class BoostingSettings:
    input_len: int
    output_len: int
    series: int
    season: int
    known: list[int] = field(default_factory=list)
    past: list[int] = field(default_factory=list)
    static: list[int] = field(default_factory=list)
    time_of_year: bool = False
    trees: int = 250
    leaves: int = 31
    rate: float = 0.08
    samples: int = 150_000  # it is fitted on at most about this many (window, lead, series)


def _with_gaps(values: Tensor, mask: Tensor) -> Tensor:
    return values.where(mask, torch.nan)


def _at(values: Tensor, steps: Tensor) -> Tensor:
    """(batch, lead, ...) from (batch, step, ...) values at (batch, lead) steps. A step outside them gives NaN."""
    inside = (steps >= 0) & (steps < values.shape[1])
    windows = torch.arange(len(values), device=values.device)[:, None]
    found = values[windows, steps.clamp(0, values.shape[1] - 1)]
    found[~inside] = torch.nan
    return found


class Boosting(nn.Module):
    gives_quantiles = True
    levels = (0.1, 0.5, 0.9)
    exportable = False

    @staticmethod
    def sizes(shape: Shape) -> dict[str, Any]:
        sizes = {
            name: getattr(shape, name) for name in ("input_len", "output_len", "series", "known", "past", "static")
        }
        return sizes | {"season": max(shape.season, SHORTEST_SEASON)}

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        self.settings = read_settings(BoostingSettings, config)
        absent = [role for role in ("known", "past", "static") if not getattr(self.settings, role)]
        self.unused_fields = [name for role in absent for name in (role, f"{role}_mask")]
        self.low = Trees()
        self.median = Trees()
        self.high = Trees()

    def _same_phase(self, leads: Tensor) -> Tensor:
        """The latest step of the look-back that is a whole number of seasons before each lead."""
        season = self.settings.season
        return self.settings.input_len - season + leads % season

    def _lags(self, values: Tensor, leads: Tensor) -> Iterator[Tensor]:
        """From a look-back less its level, each (batch, 1 or lead, series)."""
        length, season = values.shape[1], self.settings.season
        last = leads.new_full((len(leads), 1), length - 1)
        for lag in range(RECENT_LAGS):
            yield _at(values, last - lag)
        yield values.nanmean(1, keepdim=True)
        yield values[:, -season:].abs().nanmean(1, keepdim=True)
        ages = season * torch.arange(SEASONS, device=values.device)
        same_phase = torch.stack([_at(values, self._same_phase(leads) - age) for age in ages])
        yield from same_phase[:2]
        yield same_phase.nanmean(0)
        yield same_phase.nanmedian(0).values
        yield _at(values, length + leads - SEASONS * season)
        # How unusual the latest value is for its time in the season.
        earlier = torch.stack([_at(values, last - season - age) for age in ages])
        yield _at(values, last) - earlier[0]
        yield _at(values, last) - earlier.nanmean(0)

    def _calendar(self, batch: Mapping[str, Tensor], leads: Tensor) -> Iterator[Tensor]:
        """Each (batch, lead, 1), but the site and the series."""
        yield leads[..., None].float()
        yield from _at(batch["targets_timestamps"], leads).split(1, dim=-1)
        if self.settings.time_of_year:
            months = 12 * (batch["times"][:, -self.settings.output_len :] % YEAR) // YEAR
            yield _at(months.float(), leads)[..., None]
        yield batch["site"].float()[:, None, None]
        yield batch["series"].float()[:, None]

    def _inputs(self, batch: Mapping[str, Tensor], leads: Tensor) -> Iterator[Tensor]:
        """Each (batch, 1 or lead, series)."""
        settings = self.settings
        for place, categories in enumerate(settings.known):
            known = _with_gaps(batch["known"][..., place], batch["known_mask"][..., place])
            at_lead = _at(known, settings.input_len + leads)
            yield at_lead
            yield at_lead - _at(known, self._same_phase(leads))
            if not categories:
                yield known[:, settings.input_len :].nanmean(1, keepdim=True)
        for place, categories in enumerate(settings.past):
            past = _with_gaps(batch["past"][..., place], batch["past_mask"][..., place])
            yield past[:, -1:]
            if not categories:
                yield past[:, -1:] - past[:, -settings.season :].nanmean(1, keepdim=True)
        for place in range(len(settings.static)):
            yield _with_gaps(batch["static"][:, None, :, place], batch["static_mask"][:, None, :, place])

    def _features(self, batch: Mapping[str, Tensor], leads: Tensor) -> tuple[Tensor, Tensor]:
        """(batch, lead, series, feature) at (batch, lead) leads from 0, and the (batch, 1, series) recent level."""
        values = _with_gaps(batch["inputs"], batch["inputs_mask"])
        level = values[:, -self.settings.season :].nanmean(1, keepdim=True)
        level = level.where(level.isfinite(), values.nanmean(1, keepdim=True)).nan_to_num()
        columns = [
            level,
            *self._lags(values - level, leads),
            *self._calendar(batch, leads),
            *self._inputs(batch, leads),
        ]
        return torch.stack(torch.broadcast_tensors(*columns), dim=-1), level

    def _training_samples(self, task: "Task", batches: "Batches") -> tuple[Tensor, Tensor]:
        """Features and departures from the level. Many origins with few leads each teach more than the reverse."""
        settings = self.settings
        windows = min(len(task.index("train")), max(FEWEST_WINDOWS, settings.samples // settings.series))
        leads_each = min(settings.output_len, math.ceil(settings.samples / (windows * settings.series)))
        kept_share = settings.samples / (windows * leads_each * settings.series)
        generator = torch.Generator().manual_seed(torch.initial_seed())
        features, departures = [], []
        for batch in training_batches(task, batches, fields_of(self), windows):
            draws = torch.rand(len(batch["inputs"]), settings.output_len, generator=generator)
            leads = draws.argsort(1)[:, :leads_each].to(batch["inputs"].device)
            columns, level = self._features(batch, leads)
            departure = (_at(_with_gaps(batch["targets"], batch["targets_mask"]), leads) - level).cpu()
            kept = departure.isfinite() & (torch.rand(departure.shape, generator=generator) < kept_share)
            features.append(columns.cpu()[kept])
            departures.append(departure[kept])
        return torch.cat(features), torch.cat(departures)

    def _fit(self, trees: Trees, features: Tensor, targets: Tensor, level: float, count: int) -> None:
        from sklearn.ensemble import HistGradientBoostingRegressor

        regressor = HistGradientBoostingRegressor(
            loss="quantile",
            quantile=level,
            learning_rate=self.settings.rate,
            max_iter=count,
            max_leaf_nodes=max(2, self.settings.leaves),
            min_samples_leaf=SMALLEST_LEAF,
            early_stopping=False,
            random_state=0,
        )
        trees.copy_from(regressor.fit(features.numpy(), targets.numpy()))

    def fit_statistics(self, task: "Task", batches: "Batches") -> None:
        features, departures = self._training_samples(task, batches)
        if not len(departures):
            raise UserError("The training period has no value to learn from. Change the split, or give more data.")
        features[:, features.isnan().all(0)] = 0  # scikit-learn cannot bin a column of gaps
        self._fit(self.median, features, departures, 0.5, self.settings.trees)
        errors = departures - self.median(features)
        count = math.ceil(PERCENTILE_SHARE * self.settings.trees)
        self._fit(self.low, features, errors, self.levels[0], count)
        self._fit(self.high, features, errors, self.levels[-1], count)

    def forward(
        self,
        inputs: Tensor,
        inputs_mask: Tensor,
        targets_timestamps: Tensor,
        times: Tensor,
        site: Tensor,
        series: Tensor,
        known: Tensor | None = None,
        known_mask: Tensor | None = None,
        past: Tensor | None = None,
        past_mask: Tensor | None = None,
        static: Tensor | None = None,
        static_mask: Tensor | None = None,
    ) -> dict[str, Tensor]:
        batch = {name: value for name, value in locals().items() if isinstance(value, Tensor)}
        windows = max(1, SAMPLES_AT_ONCE // (self.settings.output_len * inputs.shape[2]))
        parts = [
            self._quantiles({name: values[first : first + windows] for name, values in batch.items()})
            for first in range(0, len(inputs), windows)
        ]
        quantiles = torch.cat(parts, dim=1)
        return {"prediction": quantiles[1], "quantiles": quantiles}

    def _quantiles(self, batch: Mapping[str, Tensor]) -> Tensor:
        """(level, batch, lead, series)."""
        inputs = batch["inputs"]
        leads = torch.arange(self.settings.output_len, device=inputs.device).expand(len(inputs), -1)
        features, level = self._features(batch, leads)
        samples = features.flatten(0, 2)
        median, below, above = (trees(samples).view(features.shape[:3]) for trees in (self.median, self.low, self.high))
        median = median + level
        return torch.stack([median + below.clamp(max=0), median, median + above.clamp(min=0)])


def recipe(shape: Shape) -> dict[str, Any]:
    """The config keys for data of this `shape`."""
    season = max(shape.season, SHORTEST_SEASON)
    lookback = max(season + 1, min(SEASONS * season, LONGEST_LOOKBACK))
    # With less than two years, the month would only tell the trees where in the record a window lies.
    time_of_year = shape.seconds <= DAY and shape.training_steps * shape.seconds >= 2 * YEAR
    return {
        "MODEL.ARCH": f"{__name__}:Boosting",
        "MODEL.PARAM": {"time_of_year": time_of_year},
        "DATASET.PARAM.lookback": lookback,
        "DATASET.PARAM.null_is_gap": True,
    }
