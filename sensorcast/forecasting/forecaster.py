"""A trained run, ready to forecast."""

import shutil
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import torch

from sensorcast.errors import UserError
from sensorcast.files import make_folder, read_json
from sensorcast.forecasting.chances import chance_columns, quantile_levels, thresholds
from sensorcast.forecasting.origin import Origin
from sensorcast.forecasting.recent import recent_stations, recent_table
from sensorcast.forecasting.served import Served, as_tensors, plain_kernels
from sensorcast.reading.options import read_options
from sensorcast.reading.reading import Known
from sensorcast.runs import DESCRIPTION, FITTED, Run

Data: TypeAlias = str | Path | pd.DataFrame
STATIONS_AT_ONCE = 128


def as_source(data: Data) -> Path | pd.DataFrame:
    return Path(data).expanduser() if isinstance(data, str | Path) else data


class Forecaster:
    """What `fit` and `load` return."""

    def __init__(self, run: Run, arch: Any = None) -> None:
        self.run, self.model = run, plain_kernels(run.load_model(arch))
        self._served: dict[tuple[float, ...], Served] = {}

    def __repr__(self) -> str:
        facts, horizon = self.run.facts, self.run.framing.output_len
        return f"Forecaster({facts['name']} on {facts['data']['name']}, {horizon} steps of {self.run.clock.freq})"

    @cached_property
    def _fitted(self) -> dict[str, Any]:
        path = self.run.folder / FITTED
        return read_json(path) if path.exists() else {"reading": self.run.config["DATASET.PARAM.read"]}

    @property
    def scores(self) -> pd.DataFrame:
        """The test MAE that `fit` showed, in the data's units, beside the seasonal repeat's."""
        if "scores" not in self._fitted:
            raise UserError(f"{self.run.folder} was not made by `fit`. Its scores are in test_metrics.json.")
        return pd.DataFrame(self._fitted["scores"], dtype=float)

    @cached_property
    def _known(self) -> Known:
        anchor = np.datetime64(self.run.facts["data"]["last_time"])
        return Known(self.run.clock, self.run.series, anchor, read_options(self._fitted["reading"]))

    def origin(self, data: Data, reading: Mapping[str, Any]) -> Origin:
        source, options = as_source(data), read_options(reading)
        if self.run.station_ids:
            return Origin(self.run, recent_stations(source, options, self.run))
        return Origin(self.run, recent_table(source, options, self._known))

    def served(self, levels: Sequence[float]) -> Served:
        if tuple(levels) not in self._served:
            self._served[tuple(levels)] = Served(self.run, self.model, levels)
        return self._served[tuple(levels)]

    def predict(
        self, data: Data, quantiles: Any = None, threshold: Any = None, percentile: Any = None, **reading: Any
    ) -> pd.DataFrame:
        """The forecast from one step after the last time in `data`, as a long table.

        `quantiles` are levels, by default 0.1 and 0.9 if the model has them. `threshold` is a number or a dict by
        name, and `percentile` is one of the training period. Each may be a list, and each adds the chance of passing
        it. `reading` takes the fields of `ReadOptions`.
        """
        return self.forecast(self.origin(data, reading), quantiles, threshold, percentile)

    @torch.no_grad()
    def forecast(self, origin: Origin, quantiles: Any, threshold: Any, percentile: Any) -> pd.DataFrame:
        levels, asked = quantile_levels(self.run, quantiles), thresholds(self.run, threshold, percentile)
        served, kept = self.served(levels), origin.forecastable(origin.lookback())
        sites, parts = self._sites(kept), []
        for first in range(0, len(sites), STATIONS_AT_ONCE):
            site = sites[first : first + STATIONS_AT_ONCE]
            result = served(as_tensors(origin.inputs(site, served.fields, warn=not first)))
            columns = {"forecast": result["forecast"].numpy()}
            columns |= {f"q{level:g}": result["quantiles"][:, at].numpy() for at, level in enumerate(levels)}
            parts.append(columns | chance_columns(self.run, asked, site, result))
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        if not np.isfinite(columns["forecast"]).all():
            raise UserError("The forecast is not finite. The data has values far outside those that the run saw.")
        if not self.run.station_ids:
            columns = {name: values[..., kept] for name, values in columns.items()}
        return self._long(origin.times[origin.step :], kept, columns)

    def recent(self, origin: Origin) -> pd.DataFrame:
        """The look-back, as a long table with a column `value`."""
        values = origin.lookback()
        everything = np.ones(len(self.run.station_ids or self.run.series), bool)
        return self._long(origin.times[origin.step - values.shape[1] : origin.step], everything, {"value": values})

    def _sites(self, kept: np.ndarray) -> np.ndarray:
        return np.flatnonzero(kept) if self.run.station_ids else np.zeros(1, int)

    @cached_property
    def _names(self) -> pd.Index:
        return pd.Index(self.run.station_ids or self.run.series)

    def _long(self, times: np.ndarray, kept: np.ndarray, columns: dict[str, np.ndarray]) -> pd.DataFrame:
        """From (site, step, series) arrays. Rows go by series, then variable, then time."""
        sites, steps, series = next(iter(columns.values())).shape
        stamps = self.run.clock.index(times).take(np.tile(np.arange(steps), sites * series))
        labels = {"timestamp": stamps, "series": self._names[kept].repeat(len(stamps) // kept.sum())}
        if self.run.station_ids:
            labels["variable"] = np.tile(np.repeat(self.run.series, steps), sites)
        flat = {name: values.transpose(0, 2, 1).ravel() for name, values in columns.items()}
        return pd.DataFrame(labels | flat, copy=False)

    def model_inputs(self, data: Data, **reading: Any) -> dict[str, np.ndarray]:
        """What the exported model takes for `data`: one sample for a table, or one for each of the run's stations."""
        origin = self.origin(data, reading)
        origin.lookback()
        return origin.inputs(np.arange(len(origin.recent.sites)), self.served([]).fields)

    def export(self, path: str | Path, quantiles: Any = None) -> Path:
        """Write the model, with its scaling and quantiles, to an ONNX file."""
        from sensorcast.forecasting.exporting import export

        levels = quantile_levels(self.run, quantiles)
        return export(self.run, self.served(levels), levels, Path(path))

    def save(self, folder: str | Path) -> Path:
        """Copy the run to a new or empty folder."""
        folder, own = Path(folder).expanduser(), self.run.folder
        if folder.resolve() == own.resolve() or self._is_copy(folder):
            return folder
        if own.resolve() in folder.resolve().parents or (
            folder.exists() and (folder.is_file() or any(folder.iterdir()))
        ):
            raise UserError(f"Cannot save to {folder}, which is in use. Choose a new folder outside the run.")
        scratch = make_folder(folder.parent) / f".partial-{folder.name}"
        try:
            shutil.copytree(own, scratch, dirs_exist_ok=True)
            scratch.replace(folder)
        except OSError as error:
            raise UserError(f"Cannot write {folder}: {error.strerror or error}. Choose a writable place.") from error
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        return folder

    def _is_copy(self, folder: Path) -> bool:
        names = DESCRIPTION, self.run.facts["checkpoint"]
        return all(
            (folder / x).is_file() and (folder / x).read_bytes() == (self.run.folder / x).read_bytes() for x in names
        )


def load(run: str | Path, model: Any = None) -> Forecaster:
    """Open a folder that `fit` or `train` wrote, on the CPU. `model` is your own class, if the run uses one."""
    return Forecaster(Run.open(Path(run).expanduser()), model)


def predict(run: Forecaster | str | Path, data: Data, **options: Any) -> pd.DataFrame:
    """`Forecaster.predict`, for a forecaster or a run folder."""
    return (run if isinstance(run, Forecaster) else load(run)).predict(data, **options)


def save(forecaster: Forecaster, folder: str | Path) -> Path:
    """`Forecaster.save`."""
    return forecaster.save(folder)
