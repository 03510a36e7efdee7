"""The quantiles, thresholds and percentiles that a user asks for, and the chance of passing each threshold."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from sensorcast.data.schema import Schema
from sensorcast.errors import UserError, unknown
from sensorcast.forecasting.long_table import in_data_units
from sensorcast.forecasting.member import Outlook
from sensorcast.metrics.calibration import INTERVAL, LEVELS
from sensorcast.metrics.extremes import TIE
from sensorcast.reading.names import name_key
from sensorcast.runs import PERCENTILE_GRID, Run, names

NAMES_OFFERED = 50


def _several(given: Any) -> list[Any]:
    if given is None:
        return []
    if isinstance(given, Mapping):
        return [f"{name}={value}" for name, value in given.items()]
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _number(given: Any, what: str, low: float = -math.inf, high: float = math.inf) -> float:
    try:
        value = float(given)
    except (TypeError, ValueError):
        value = math.nan
    if not (math.isfinite(value) and low <= value <= high):
        bounds = f" from {low:g} to {high:g}" if high < math.inf else ""
        raise UserError(f"A {what} must be a number{bounds}, not {given!r}.")
    return value


def _require_quantiles(run: Run, what: str) -> None:
    if not run.facts["quantiles"]:
        raise UserError(f"{run.facts['name']} gives one forecast and no {what}. Train STID+ or TSSM+ for them.")


def quantile_levels(run: Run, asked: Sequence[float] | float | None) -> list[float]:
    if asked is None:
        return list(INTERVAL) if run.facts["quantiles"] else []
    levels = sorted({_number(level, "quantile", LEVELS[0], LEVELS[-1]) for level in _several(asked)})
    if levels:
        _require_quantiles(run, "quantiles")
    return levels


def _series_named(name: str, schema: Schema) -> int:
    if name in schema.series:
        return schema.series.index(name)
    alike = [place for place, one in enumerate(schema.series) if name_key(one) == name_key(name)]
    if len(alike) != 1:
        raise unknown("variable" if schema.sites else "series", name, schema.series[:NAMES_OFFERED])
    return alike[0]


def _given_thresholds(values: Any, schema: Schema) -> dict[str, np.ndarray]:
    found: dict[str, np.ndarray] = {}
    for given in _several(values):
        name, named, text = str(given).rpartition("=")
        if not named and schema.sites and len(schema.series) > 1:
            example = f"{schema.series[0]}={text}"
            raise UserError(f"A station's variables have different units. Name one, as in --threshold {example}.")
        series = _series_named(name, schema) if named else slice(None)
        if series in schema.circular:
            raise UserError("A direction has no threshold to pass. Name another variable.")
        value = _number(text, "threshold")
        row = found.setdefault(f"{value:.12g}", np.full((1, len(schema.series)), np.nan, np.float32))
        row[:, series] = value - schema.levels[series]
    return found


def _percentile_thresholds(run: Run, level: float, schema: Schema) -> np.ndarray:
    weights = np.array([np.interp(level, PERCENTILE_GRID, row) for row in np.eye(len(PERCENTILE_GRID))])
    own = run.read(names.PERCENTILES) @ weights
    table = np.full((max(len(schema.sites), 1), len(schema.series)), np.nan, np.float32)  # newcomers have none
    table[: own.shape[0], : own.shape[1]] = own
    table[:, schema.circular] = np.nan
    return table


def thresholds(run: Run, schema: Schema, values: Any, percentiles: Any) -> dict[str, np.ndarray]:
    """By label, (site or 1, series) thresholds less each series' level, with NaN where none was asked for."""
    found = _given_thresholds(values, schema)
    levels = [_number(level, "percentile", 0, 100) for level in _several(percentiles)]
    if found or levels:
        _require_quantiles(run, "chances")
    return found | {f"p{level:g}": _percentile_thresholds(run, level, schema) for level in levels}


def chance_columns(
    outlook: Outlook, asked: Mapping[str, np.ndarray], schema: Schema, std: torch.Tensor
) -> dict[str, np.ndarray]:
    """Each (site, lead, series). A percentile's own value stands beside its chance. `std` is the series' scale."""
    columns = {}
    for label, table in asked.items():
        distribution = outlook.distribution
        assert distribution is not None and outlook.calibration is not None
        value = torch.from_numpy(table[:, None]).expand_as(outlook.prediction)
        if label.startswith("p"):
            columns[label] = in_data_units(value.numpy(), schema)
        multiple = distribution.multiples(value + TIE * std)
        if distribution.lowest is not None:
            multiple = torch.where(value < distribution.lowest, -torch.inf, multiple)
        if distribution.highest is not None:
            multiple = torch.where(value >= distribution.highest, torch.inf, multiple)
        columns[f"chance_above_{label}"] = outlook.calibration.chance(multiple.numpy()).astype(np.float32)
    return columns
