"""A trained run, ready to forecast."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from sensorcast.config.code import is_ours
from sensorcast.data.opening_hours import closed_slots
from sensorcast.errors import UserError
from sensorcast.forecasting import checks
from sensorcast.forecasting.blending import blended, like_own
from sensorcast.forecasting.chances import chance_columns, quantile_levels, thresholds
from sensorcast.forecasting.explaining import effects
from sensorcast.forecasting.long_table import in_data_units, long_table
from sensorcast.forecasting.member import Member, Outlook
from sensorcast.forecasting.new_rows import NewRows
from sensorcast.forecasting.situation import Situation
from sensorcast.runs import Run, names
from sensorcast.runs.history import read_history
from sensorcast.runs.nested import partner_of


class Forecaster:
    """What `fit` and `load` return. It holds its whole run in memory, so it can be pickled and needs no folder."""

    def __init__(self, run: Run, arch: Any = None) -> None:
        self.run = run
        self.arch = arch
        second = partner_of(run)
        arch_is_partners = second is not None and not is_ours(second.config.MODEL.ARCH)
        self.member = Member(run, None if arch_is_partners else arch)
        self.partner = None if second is None else Member(second, arch if arch_is_partners else None, outer=run)
        self.partner_weight: float = run.get(names.FITTED, {}).get("partner_weight", 0.0)
        self.steps_wanted = max(member.steps_wanted for member in (self.member, self.partner) if member)
        self.model = self.member.model
        self.history = read_history(run)
        self.new_rows = NewRows(run, self.history)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.run, self.arch)

    def __repr__(self) -> str:
        facts, horizon = self.run.facts, self.run.framing.output_len
        return f"Forecaster({facts['name']} on {facts['data']['name']}, {horizon} steps of {self.run.clock.freq})"

    @property
    def scores(self) -> pd.DataFrame:
        """Each series' held-out MAE that `fit` showed, in the data's units, beside those of plain references."""
        if not self.run.has(names.FITTED):
            raise UserError(f"{self.run.folder} was not made by `fit`. Its scores are in {names.metrics('test')}.")
        return pd.DataFrame(self.run.read(names.FITTED)["scores"], dtype=float)

    @cached_property
    def _closed(self) -> np.ndarray | None:
        return closed_slots(self.history) if self.run.has(names.PROFILE) else None

    def situation(self, data: Any, future: Any, origin: Any, reading: Mapping[str, Any]) -> Situation:
        """All that is known at the origin. The arguments are `predict`'s."""
        sources = self.new_rows.sources(data, future, origin, reading, self.steps_wanted)
        situation = self.member.situation(sources, self.member.schema_for(sources))
        checks.require_lookback(situation)
        return situation

    def predict(
        self,
        data: Any = None,
        quantiles: Any = None,
        threshold: Any = None,
        percentile: Any = None,
        *,
        future: Any = None,
        origin: Any = None,
        explain: bool = False,
        **reading: Any,
    ) -> pd.DataFrame:
        """The forecast, as a long table with the columns `timestamp`, `series` and `forecast`.

        Args:
            data: Rows that are newer than the run, as a frame or as files. Without them it goes on from its own end.
            quantiles: Levels, by default 0.1 and 0.9 if the model has them.
            threshold: A number, a dict of them by series, or a list. Each adds the chance of passing it.
            percentile: The same for one or more percentiles of each series' training period.
            future: A frame or file with the known inputs over the horizon, unless `data` has them.
            origin: The first time to forecast. By default it is the step after the last target value.
            explain: Add a column for each input, and one for the holidays, with what it moved the forecast by.
            reading: How to read `data` and `future`, where they are saved otherwise than the run's own data was.
        """
        return self.forecast(self.situation(data, future, origin, reading), quantiles, threshold, percentile, explain)

    def forecast(
        self, situation: Situation, quantiles: Any, threshold: Any, percentile: Any, explain: bool = False
    ) -> pd.DataFrame:
        """`predict`, once the rows have been read."""
        schema = situation.schema
        levels = quantile_levels(self.run, quantiles)
        asked = thresholds(self.run, schema, threshold, percentile)
        kept = checks.forecastable(situation)
        checks.note_gaps(situation, kept, self._closed)
        wanted = kept[:, None] & checks.open_at(situation, self._closed, situation.horizon)
        checks.require_known_inputs(situation, wanted)
        checks.note_absent_past(situation)

        outlook, moved_by = self._outlook(situation, explain)
        stored = {"forecast": outlook.prediction.numpy()}
        if not np.isfinite(stored["forecast"][wanted]).all():
            raise UserError("The forecast is not finite. The data has values far outside those that the run saw.")
        if levels and outlook.calibration and outlook.distribution:
            found = outlook.calibration.quantiles(outlook.distribution, levels).numpy()
            stored |= {f"q{level:g}": values for level, values in zip(levels, found, strict=True)}
        columns = {name: in_data_units(values, schema) for name, values in stored.items()}
        columns |= chance_columns(outlook, asked, schema, situation.batches.scaler.std)
        columns |= {name: values.numpy() for name, values in moved_by.items()}
        return long_table(schema, situation.horizon, wanted, columns)

    def _outlook(self, situation: Situation, explain: bool) -> tuple[Outlook, dict[str, torch.Tensor]]:
        """The forecast, and if `explain` what each input moved it by. A partner counts where it has a look-back."""
        outlook = self.member.outlook(situation)
        moved_by = effects(self.member, situation) if explain else {}
        if self.partner is None or not self.partner_weight:
            return outlook, moved_by
        second = self.partner.situation(situation.sources, self.run.schema)
        has_lookback = torch.from_numpy(np.isfinite(second.lookback).any(axis=1, keepdims=True))
        weight = like_own(self.partner_weight * has_lookback, torch.zeros_like(outlook.prediction[:, :1]))
        for name, values in (effects(self.partner, second) if explain else {}).items():
            moved_by[name] = torch.lerp(moved_by[name], like_own(values, moved_by[name]), weight)
        return blended(outlook, self.partner.outlook(second), weight), moved_by

    def update(self, data: Any, **options: Any) -> "Forecaster":
        """A new forecaster that has also learned from the rows `data`. The `options` are `sensorcast.update`'s."""
        from sensorcast.forecasting.updating import update

        return update(self, data, **options)

    def recent(self, situation: Situation) -> pd.DataFrame:
        """The look-back, as a long table with a column `value`."""
        values = in_data_units(situation.lookback, situation.schema)
        times = situation.times[situation.step - values.shape[1] : situation.step]
        return long_table(situation.schema, times, np.ones(values.shape, bool), {"value": values})

    def model_inputs(
        self, data: Any = None, *, future: Any = None, origin: Any = None, **reading: Any
    ) -> dict[str, np.ndarray]:
        """What the exported model takes: one sample for a table, or one for each of the run's stations.

        The arguments are `predict`'s.
        """
        from sensorcast.forecasting.served import model_inputs

        sources = self.new_rows.sources(data, future, origin, reading, self.steps_wanted)
        situation = self.member.situation(sources, self.run.schema)
        checks.require_lookback(situation)
        measured = situation.panel.observed.any(axis=1, keepdims=True)
        checks.require_known_inputs(situation, measured & checks.open_at(situation, self._closed, situation.horizon))
        return model_inputs(self.member, situation, np.arange(situation.sites))

    def export(
        self, path: str | Path, quantiles: Any = None, *, from_rows: bool = False, years: float | None = None
    ) -> Path:
        """Write the model, with its scaling, to an ONNX file.

        Args:
            path: The file.
            quantiles: Levels, by default 0.1 and 0.9 if the model has them.
            from_rows: Let it take raw recent rows, and not the windows that `model_inputs` makes.
            years: With `from_rows`, for how long after the run's end it knows the calendar. By default up to 10.
        """
        from sensorcast.forecasting.exporting import export

        return export(self, Path(path).expanduser(), quantiles, from_rows, years)

    def save(self, folder: str | Path) -> Path:
        """Write the run to a new or empty `folder`."""
        return self.run.save(folder)


def load(run: str | Path, model: Any = None) -> Forecaster:
    """Open the folder `run`, which `fit` or `train` wrote. `model` is your own class, if the run uses one."""
    return Forecaster(Run.load(Path(run).expanduser()), model)


def load_to_predict(run: str | Path, model: Any = None) -> Forecaster:
    """`load`, without the parts that only further training needs."""
    return Forecaster(Run.load(Path(run).expanduser(), whole=False), model)


def predict(run: Forecaster | str | Path, data: Any = None, **options: Any) -> pd.DataFrame:
    """`Forecaster.predict`, for `run`, which is a forecaster or a run folder."""
    return (run if isinstance(run, Forecaster) else load_to_predict(run)).predict(data, **options)


def save(forecaster: Forecaster, folder: str | Path) -> Path:
    """`forecaster.save(folder)`."""
    return forecaster.save(folder)
