"""From tables of forecasts to their scores. Every score is a function of sums, by origin, lead and series."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sensorcast.data.panel import Panel
from sensorcast.metrics.bootstrap import Interval, mae_difference, origins_in_a_week

INTERVAL = (0.1, 0.9)
LOW, HIGH = (f"q{level}" for level in INTERVAL)
TURN = 360.0


def _difference(one: np.ndarray, other: np.ndarray, circular: np.ndarray) -> np.ndarray:
    """`one - other`, the short way round where `circular`."""
    plain = one - other
    return np.where(circular, (plain + TURN / 2) % TURN - TURN / 2, plain)


class Truth:
    """What happened. A *column* is one series of one site, numbered site by site."""

    def __init__(self, panel: Panel, null: float | None = None) -> None:
        """`null` is a value that is never scored."""
        self.panel = panel
        self.null = null
        self.circular = np.array([target.circular for target in panel.schema.targets])

    def _values(self, start: int, stop: int) -> np.ndarray:
        """(site, step, series) in the data's units, with NaN in gaps."""
        values = self.panel.measured(start, stop) + self.panel.schema.levels
        return values if self.null is None else np.where(values == self.null, np.nan, values)

    def scales(self, stop: int) -> np.ndarray:
        """(column,): the seasonal repeat's MAE on the steps before `stop`, which MASE divides by; NaN if it is 0."""
        values = self._values(0, stop)
        lag = self.panel.clock.season if stop > self.panel.clock.season else 1
        changes = np.abs(_difference(values[:, lag:], values[:, :-lag], self.circular))
        total = np.nansum(changes, axis=1)
        return (np.where(total > 0, total, np.nan) / np.isfinite(changes).sum(1).clip(min=1)).ravel()

    def beside(self, forecasts: pd.DataFrame) -> pd.DataFrame:
        """`forecasts` as `predict` gives them, with `origin` as a step, by (origin, lead, column) and with `actual`.

        Rows for which nothing was observed are left out.
        """
        panel, schema = self.panel, self.panel.schema
        times = pd.DatetimeIndex(forecasts["timestamp"])
        step = np.searchsorted(panel.times, (times.tz_convert(None) if times.tz else times).to_numpy("datetime64[s]"))
        named = pd.Index(schema.sites or schema.series).get_indexer(forecasts["series"].astype(str))
        site = named if schema.sites else np.zeros_like(named)
        series = pd.Index(schema.series).get_indexer(forecasts["variable"]) if schema.sites else named
        first = int(step.min())
        actual = self._values(first, int(step.max()) + 1)[site, step - first, series]
        table = forecasts.reindex(columns=["origin", "forecast", LOW, HIGH]).assign(
            lead=step - forecasts["origin"] + 1, column=site * len(schema.series) + series, actual=actual
        )
        return table[np.isfinite(actual) & (named >= 0)].set_index(["origin", "lead", "column"])

    def labels(self, columns: Sequence[int]) -> pd.DataFrame:
        """The `series` of each of `columns`, and its `variable` if sites have several."""
        schema = self.panel.schema
        site, series = np.divmod(np.asarray(columns), len(schema.series))
        names = np.array(schema.series, object)[series]
        if not schema.sites:
            return pd.DataFrame({"series": names}, columns)
        return pd.DataFrame({"series": np.array(schema.sites, object)[site], "variable": names}, columns)


def _terms(truth: Truth, table: pd.DataFrame, scales: np.ndarray) -> pd.DataFrame:
    """What each row of `table` adds to the sums."""
    column = table.index.get_level_values("column").to_numpy()
    actual = table["actual"].to_numpy()
    error = _difference(table["forecast"].to_numpy(float), actual, truth.circular[column % len(truth.circular)])
    scaled = np.abs(error) / scales[column]
    # An interval's end is float32, so a value that lies on it may be a rounding beyond it.
    slack = np.finfo(np.float32).eps * np.abs(actual - truth.panel.schema.levels[column % len(truth.circular)])
    terms = {
        "count": 1.0,
        "absolute": np.abs(error),
        "squared": error**2,
        "signed": error,
        "scaled": np.nan_to_num(scaled),
        "scaled_count": np.isfinite(scaled),
        "covered": (table[LOW] <= actual + slack) & (actual - slack <= table[HIGH]),
        "interval_count": table[LOW].notna(),
    }
    return pd.DataFrame(terms, table.index).astype(float)


class Sums:
    """One model's sums. Each table keeps the column, since MASE weighs every series alike."""

    def __init__(self) -> None:
        self._by_origin: list[pd.DataFrame] = []
        self._by_lead: list[pd.DataFrame] = []

    def add_fold(self, truth: Truth, table: pd.DataFrame, scales: np.ndarray) -> None:
        """Add the next fold's `table`, from `Truth.beside`, whose MASE divides by `scales`."""
        terms = _terms(truth, table, scales)
        self._by_origin.append(terms.groupby(["origin", "column"]).sum())
        self._by_lead.append(terms.groupby(["lead", "column"]).sum())

    @property
    def by_origin(self) -> pd.DataFrame:
        """By (fold, origin, column). Folds count from 1."""
        return pd.concat(dict(enumerate(self._by_origin, 1)), names=["fold"])

    @property
    def by_lead(self) -> pd.DataFrame:
        return pd.concat(self._by_lead)


def scores_by(sums: pd.DataFrame, key: Any) -> pd.DataFrame:
    """The scores of each group of `sums` under `key`, which is a level of its index, or a label for each row."""
    labels = sums.index.get_level_values(key) if isinstance(key, str) else key
    by_column = sums.groupby([np.asarray(labels), sums.index.get_level_values("column").to_numpy()]).sum()
    total = by_column.groupby(level=0).sum()
    scores = {
        "MAE": total["absolute"] / total["count"],
        "MASE": (by_column["scaled"] / by_column["scaled_count"]).groupby(level=0).mean(),
        "RMSE": np.sqrt(total["squared"] / total["count"]),
        "bias": total["signed"] / total["count"],
        "coverage_80": total["covered"] / total["interval_count"],
        "values": total["count"].astype(int),
    }
    return pd.DataFrame(scores)


def _errors_by_origin(sums: pd.DataFrame, score: str, origins: np.ndarray) -> pd.DataFrame:
    """Each origin's `error` and `weight`, whose sums have `score`, MAE or MASE, as their ratio."""
    if score == "MAE":
        parts = pd.DataFrame({"error": sums["absolute"], "weight": sums["count"]})
    else:
        in_column = sums["scaled_count"].groupby("column").transform("sum").clip(lower=1)
        parts = pd.DataFrame({"error": sums["scaled"] / in_column, "weight": sums["scaled_count"] / in_column})
    return parts.groupby("origin").sum().reindex(origins, fill_value=0.0)


def differences(
    sums: Mapping[str, Sums], best: str, score: str, panel: Panel, origins: np.ndarray, horizon: int
) -> dict[str, Interval]:
    """Each other model's `score` less that of `best`, for forecasts of `horizon` steps from `origins` of `panel`."""
    errors = {label: _errors_by_origin(one.by_origin, score, origins) for label, one in sums.items()}
    weight = errors[best]["weight"].to_numpy()
    spacing = max(1, round(float(np.mean(np.diff(origins))))) if len(origins) > 1 else horizon
    blocks = math.ceil(horizon / spacing), origins_in_a_week(panel.clock, spacing)
    least = errors.pop(best)["error"].to_numpy()
    return {label: mae_difference(one["error"].to_numpy(), least, weight, *blocks) for label, one in errors.items()}
