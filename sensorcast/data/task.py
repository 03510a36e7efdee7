"""A config's data, opened: the record, its split, and the statistics of its training period."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from sensorcast.config.code import resolve
from sensorcast.config.schema import Config
from sensorcast.data.folding import PERIODS
from sensorcast.data.names import TimeSeriesForecastingDataset, ZScoreScaler
from sensorcast.data.panel import Panel
from sensorcast.data.shape import Shape
from sensorcast.data.splits import WORDS, WindowIndex, make_split
from sensorcast.data.statistics import Scaling, fit_scaling, moments, percentiles
from sensorcast.data.windows import Framing, Windows
from sensorcast.datasets import stations
from sensorcast.errors import UserError, unknown
from sensorcast.reading.options import read_options
from sensorcast.reading.own import read_own, require_no_selection, selection_in


def open_panel(config: Config) -> Panel:
    if resolve(config["DATASET.TYPE"]) is not TimeSeriesForecastingDataset:
        raise UserError("DATASET.TYPE must be sensorcast.data.TimeSeriesForecastingDataset. Change the import line.")
    name, path = config["DATASET.PARAM.dataset_name"] or config["DATASET.NAME"], config["DATASET.PARAM.path"]
    selection = selection_in(config)
    if path is None and name in stations.STATION_SETS:
        return stations.open_stations(name, selection)
    if path is not None:
        return read_own(Path(path), read_options(config["DATASET.PARAM.read"]), selection, name)[0]
    require_no_selection(name, selection)
    from sensorcast.datasets.prepare import open_table

    return open_table(name)


class Task:
    def __init__(self, config: Config, panel: Panel, chained: bool = False) -> None:
        self.config, self.panel = config, panel
        param = {key.rpartition(".")[2]: value for key, value in config.items() if key.startswith("DATASET.PARAM.")}
        lengths = param["input_len"], param["output_len"]
        self.split = make_split(
            panel,
            lengths,
            param["train_val_test_ratio"],
            param["split_dates"],
            param["overlap"],
            param["history_start"],
        )
        self.framing = Framing(
            lookback=param["lookback"] or lengths[0],
            output_len=lengths[1],
            fold=param["fold"],
            chained=chained,
            stacked=param["stack"],
            neighbours=param["neighbours"],
            null=config["METRICS.NULL_VAL"],
            null_is_gap=param["null_is_gap"] and config["METRICS.NULL_VAL"] is not None,
            filled=param["protocol"] == "official",
        )
        for period in param["fold"].keys() - PERIODS.keys():
            raise unknown("period in DATASET.PARAM.fold", period, PERIODS)
        if chained and len(param["fold"]) != 1:
            raise UserError("This runner folds by one period. Set DATASET.PARAM.fold, for example to {'year': 7}.")
        if not panel.schema.sites and (self.framing.neighbours or self.framing.filled):
            raise UserError(f"Neighbours and the official protocol need station data, and {panel.name} is a table.")
        places = panel.coordinates if panel.schema.sites else None
        self.windows = Windows(self.framing, panel.times, panel.clock, panel.calendar, places, self.split.start)
        for part in WORDS:
            self.index(part)

    @property
    def shape(self) -> Shape:
        panel, framing, clock = self.panel, self.framing, self.panel.clock
        sizes = framing.input_len, framing.output_len, len(panel.series), *clock.sizes, clock.season, clock.seconds
        sites = len(panel.schema.sites)
        return Shape(*sizes, self.split.fitted - self.split.start, sites, framing.fold, framing.neighbours)

    def index(self, part: str, stride: int = 1, rounds: int = 1) -> WindowIndex:
        origins, panel = self.split.origins(part, self.framing.output_len * rounds), self.panel
        spans = panel.spans
        first, stop = np.maximum(spans[:, 0], self.split.start), np.minimum(spans[:, 1], origins.stop)
        earliest = first + self.split.input_len
        if part == "train" and self.framing.chained:
            # Past rows are targets too, so windows are needed only where all rows exist, or in the last period.
            ((period, rows),) = self.framing.fold.items()
            length = -(-PERIODS[period] // panel.clock.seconds)
            earliest = np.maximum(earliest, np.minimum(first + rows * length, stop - length))
        index = WindowIndex(origins[::stride], np.stack([earliest, stop], axis=1))
        if not len(index):
            raise UserError(f"No station has observations in the {WORDS[part]} period. Change the split.")
        return index

    def training_blocks(self, stop: int | None = None, start: int = 0) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each site's raw values and mask over the period that statistics may be fitted on.

        Scaling and thresholds take no note of `history_start`, so that runs that differ in it are scored alike.
        """
        for site in range(len(self.panel.values)):
            yield self.panel.block(site, start, stop or self.split.fitted)

    def _summarised(self, stop: int) -> bool:
        return self.panel.summary is not None and stop == self.panel.summary.stop

    @cached_property
    def scaling(self) -> Scaling:
        kind, ratio = resolve(self.config["SCALER.TYPE"]), self.config["SCALER.PARAM.train_ratio"]
        if kind is None:
            return Scaling(np.zeros(len(self.panel.series)), np.ones(len(self.panel.series)))
        if kind is not ZScoreScaler:
            raise UserError("SCALER.TYPE must be sensorcast.scaler.ZScoreScaler, or None. Change the import line.")
        if self.framing.filled:
            return stations.OFFICIAL_SCALING
        stop = min(self.split.fitted, int(self.panel.steps * (ratio or 1)))  # never past the training period
        summary = self.panel.summary if self._summarised(stop) else None
        found = list(summary.moments if summary else (moments(*block) for block in self.training_blocks(stop)))
        if not any(site[0].any() for site in found):
            raise UserError(f"{self.panel.name} has no values in its training period. Change the split.")
        return fit_scaling(found, self.config["SCALER.PARAM.norm_each_channel"])

    @cached_property
    def thresholds(self) -> np.ndarray:
        """(site, series, PERCENTILES), in the data's units."""
        if self.framing.filled:
            if self.panel.official_thresholds is None:
                raise UserError("The official protocol needs percentile.json beside the station files. Put it there.")
            return self.panel.official_thresholds
        if self.panel.summary and self._summarised(self.split.fitted):
            return self.panel.summary.thresholds
        return np.stack([percentiles(*block) for block in self.training_blocks()])
