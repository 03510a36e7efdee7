"""A config's data: the record, its split, and the statistics of its training period."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from sensorcast.config.code import resolve
from sensorcast.config.schema import Config
from sensorcast.data.folding import PERIODS
from sensorcast.data.names import MinMaxScaler, stock_scaler
from sensorcast.data.nearby import nearby_series
from sensorcast.data.panel import Panel
from sensorcast.data.profile import Profile, first_negative, input_scalings
from sensorcast.data.shape import Shape, shape_of
from sensorcast.data.splits import WORDS, WindowIndex, make_split
from sensorcast.data.statistics import Scaling, fit_scaling, moments, own_scaling, percentiles
from sensorcast.data.weather import OFFICIAL_SCALING
from sensorcast.data.windows import Framing, Windows
from sensorcast.errors import UserError, unknown

FEWEST_SCALING_STEPS = 12  # a late series is scaled by its first season, or by this many steps if that is more


def framing_of(config: Config, chained: bool) -> Framing:
    param = config.DATASET.PARAM
    for period in param.fold.keys() - PERIODS.keys():
        raise unknown("period in DATASET.PARAM.fold", period, PERIODS)
    if chained and len(param.fold) != 1:
        raise UserError("This runner folds by one period. Set DATASET.PARAM.fold, for example to {'year': 7}.")
    if chained and config.TRAIN.DATA.SERIES:
        raise UserError("This runner trains on whole windows. Leave out TRAIN.DATA.SERIES.")
    return Framing(
        lookback=param.lookback or param.input_len,
        output_len=param.output_len,
        fold=param.fold,
        chained=chained,
        stacked=param.stack,
        neighbours=param.neighbours,
        null=config.METRICS.NULL_VAL,
        null_is_gap=param.null_is_gap and config.METRICS.NULL_VAL is not None,
        filled=param.protocol == "official",
        local_clock=param.local_clock,
        floor=param.floor,
    )


class Task:
    """`chained` says that the runner trains on each past row's forecast of the next."""

    def __init__(self, config: Config, panel: Panel, chained: bool = False) -> None:
        param = config.DATASET.PARAM
        self.config = config
        self.panel = panel
        lengths = param.input_len, param.output_len
        self.split = make_split(
            panel, lengths, param.train_val_test_ratio, param.split_dates, param.overlap, param.history_start
        )
        self.framing = framing_of(config, chained)
        if self.framing.filled and not panel.schema.sites:
            raise UserError(f"The official protocol needs station data, and {panel.name} is a table.")
        places = panel.coordinates if panel.schema.sites else None
        self.windows = Windows(self.framing, panel.times, panel.clock, panel.calendar, places, self.split.start)
        for part in ("train", *self.split.held_out):
            self.index(part)

    @property
    def shape(self) -> Shape:
        framing = self.framing
        training_steps = self.split.fitted - self.split.start
        lengths = framing.input_len, framing.output_len
        return shape_of(self.panel.schema, *lengths, training_steps, framing.fold, framing.neighbours)

    def index(self, part: str, stride: int = 1, rounds: int = 1) -> WindowIndex:
        """The windows of "train", "val" or "test": every `stride`th, with room for `rounds` forecasts in a row."""
        first = np.maximum(self.panel.spans[:, 0], self.split.start)
        if part == "train" and self.config.TRAIN.DATA.SERIES:
            # Short data has few whole windows. These may begin before the record, and end after the training period.
            origins = self.split.steps("train")[1:]
            earliest = first + 1
        else:
            origins = self.split.origins(part, self.framing.output_len * rounds)
            earliest = first + self.split.input_len
        stop = np.minimum(self.panel.spans[:, 1], origins.stop)
        if part == "train" and self.framing.chained:
            # Past rows are targets too, so windows are needed only where all rows exist, or in the last period.
            ((period, rows),) = self.framing.fold.items()
            length = math.ceil(PERIODS[period] / self.panel.clock.seconds)
            earliest = np.maximum(earliest, np.minimum(first + rows * length, stop - length))
        index = WindowIndex(origins[::stride], np.stack([earliest, stop], axis=1))
        if not len(index):
            raise UserError(f"{self.panel.name} has no observations in the {WORDS[part]} period. Change the split.")
        return index

    def training_blocks(self, stop: int | None = None, start: int = 0) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each site's stored values and mask over the period that statistics may be fitted on.

        Scaling and thresholds take no note of `history_start`, so that runs that differ in it are scored alike.
        """
        for site in range(len(self.panel.values)):
            yield self.panel.block(site, start, stop or self.split.fitted)

    def _summarised(self, stop: int) -> bool:
        return self.panel.summary is not None and stop == self.panel.summary.stop

    @property
    def scaling_stop(self) -> int:
        """The scaler is fitted on the steps before this one, which is never past the training period."""
        return min(self.split.fitted, int(self.panel.steps * (self.config.SCALER.PARAM.train_ratio or 1)))

    @cached_property
    def _moments(self) -> np.ndarray:
        """(site, 3, series) over the steps that the scaler is fitted on, in the data's units."""
        stop = self.scaling_stop
        if self.panel.summary and self._summarised(stop):
            found = self.panel.summary.moments.copy()
        else:
            found = np.stack([moments(*block) for block in self.training_blocks(stop)])
        if not found[:, 0].any():
            raise UserError(f"{self.panel.name} has no values in its training period. Change the split.")
        found[:, 1] += self.panel.schema.levels
        return found

    @cached_property
    def _late_series(self) -> dict[int, range]:
        """For each series that needs a scale of its own and has no training value, the steps that give it one."""
        scaler = self.config.SCALER
        if scaler.TYPE is None or not scaler.PARAM.norm_each_channel or self.framing.filled:
            return {}
        late = {}
        length = max(self.panel.clock.season, FEWEST_SCALING_STEPS)
        for series in np.flatnonzero(self._moments[:, 0].sum(axis=0) == 0).tolist():
            seen = np.flatnonzero(self.panel.observed[:, self.panel.between(), series].any(axis=0))
            if len(seen):
                late[series] = range(seen[0], min(seen[0] + length, self.panel.steps))
        return late

    @cached_property
    def scaling(self) -> Scaling:
        kind = resolve(self.config.SCALER.TYPE)
        if kind is None:
            return Scaling(np.zeros(len(self.panel.series)), np.ones(len(self.panel.series)))
        if stock_scaler(kind) is None:
            raise UserError("SCALER.TYPE must be ZScoreScaler, MinMaxScaler or None here. Only `train` takes your own.")
        if stock_scaler(kind) is MinMaxScaler:
            return self._range_scaling()
        if self.framing.filled:
            return OFFICIAL_SCALING
        scaling = fit_scaling(self._moments, self.config.SCALER.PARAM.norm_each_channel)
        for series, steps in self._late_series.items():
            own = own_scaling(self.panel.measured(steps.start, steps.stop)[..., [series]])
            scaling.mean[series] = own.mean[0] + self.panel.schema.levels[series]
            scaling.std[series] = own.std[0]
        return scaling

    def _range_scaling(self) -> Scaling:
        """The least value and the range. A range of 0 counts as 1."""
        values = self.panel.measured(0, self.scaling_stop)
        low = np.fmin.reduce(values, axis=(0, 1)).astype(float)
        high = np.fmax.reduce(values, axis=(0, 1)).astype(float)
        for series, steps in self._late_series.items():
            first_values = self.panel.measured(steps.start, steps.stop)[..., series]
            low[series] = np.nanmin(first_values)
            high[series] = np.nanmax(first_values)
        low += self.panel.schema.levels
        high += self.panel.schema.levels
        if not self.config.SCALER.PARAM.norm_each_channel:
            low[:] = np.fmin.reduce(low)
            high[:] = np.fmax.reduce(high)
        return Scaling(np.nan_to_num(low), np.where(high > low, high - low, 1.0))

    @cached_property
    def profile(self) -> Profile:
        panel, fitted = self.panel, self.split.fitted
        first_usable = np.zeros(len(panel.series), int)
        for series, steps in self._late_series.items():
            first_usable[series] = steps.stop
        wants_nearby = self.framing.neighbours and not panel.schema.sites
        return Profile(
            scalings=input_scalings(panel, fitted),
            first_negative=first_negative(panel) if self.framing.floor else None,
            nearby=nearby_series(panel, self.framing.neighbours, fitted) if wants_nearby else None,
            first_usable=first_usable if first_usable.any() else None,
        )

    @cached_property
    def thresholds(self) -> np.ndarray:
        """(site, series, PERCENTILES), as the panel stores values."""
        if self.framing.filled:
            if self.panel.official_thresholds is None:
                raise UserError("The official protocol needs percentile.json beside the station files. Put it there.")
            return self.panel.official_thresholds
        if self.panel.summary and self._summarised(self.split.fitted):
            return self.panel.summary.thresholds
        return np.stack([percentiles(*block) for block in self.training_blocks()])
