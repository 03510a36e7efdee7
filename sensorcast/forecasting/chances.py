"""The quantiles, thresholds and percentiles that a user asks for, and the chance of passing each threshold."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sensorcast.data.scaling import ANGLE
from sensorcast.errors import UserError, unknown
from sensorcast.metrics.calibration import LEVELS, multiples
from sensorcast.reading.names import name_key
from sensorcast.runs import PERCENTILE_GRID, PERCENTILES, Run, load_array

USUAL_LEVELS = [0.1, 0.9]


def _several(given: Any) -> list[Any]:
    if isinstance(given, Mapping):
        return [f"{name}={value}" for name, value in given.items()]
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given] * (given is not None)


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
        return USUAL_LEVELS * run.facts["quantiles"]
    levels = sorted({_number(level, "quantile", LEVELS[0], LEVELS[-1]) for level in _several(asked)})
    if levels:
        _require_quantiles(run, "quantiles")
    return levels


def thresholds(run: Run, values: Any, percentiles: Any) -> dict[str, np.ndarray]:
    """By label, (site, series) thresholds in the data's units, with NaN where none was asked for."""
    found: dict[str, np.ndarray] = {}
    for given in _several(values):
        name, named, text = str(given).rpartition("=")
        keys = [name_key(one) for one in run.series] if named else []
        if named and name_key(name) not in keys:
            raise unknown("variable" if run.station_ids else "series", name, run.series[:50])
        if run.station_ids and not named:
            raise UserError(f"A station's variables have different units. Name one, as in --threshold TMP={text}.")
        if run.station_ids and name_key(name) == name_key(ANGLE):
            raise UserError("A direction has no threshold to pass. Name another variable.")
        value = _number(text, "threshold")
        row = found.setdefault(f"{value:.12g}", np.full((1, len(run.series)), np.nan, np.float32))
        row[:, keys.index(name_key(name)) if named else slice(None)] = value
    levels = [_number(level, "percentile", 0, 100) for level in _several(percentiles)]
    if found or levels:
        _require_quantiles(run, "chances")
    grid: Any = load_array(run.folder / PERCENTILES) if levels else None
    for level in levels:
        weights = np.array([np.interp(level, PERCENTILE_GRID, row) for row in np.eye(len(PERCENTILE_GRID))])
        found[f"p{level:g}"] = table = (grid @ weights).astype(np.float32)
        if run.station_ids:
            table[:, run.series.index(ANGLE)] = np.nan
    return found


def chance_columns(
    run: Run, asked: Mapping[str, np.ndarray], site: np.ndarray, result: Mapping[str, Tensor]
) -> dict[str, np.ndarray]:
    """Each (site, lead, series). A percentile's own value stands beside its chance."""
    columns = {}
    for label, table in asked.items():
        assert run.calibration is not None
        value = torch.from_numpy(table[site % len(table), None]).expand_as(result["forecast"])
        if label.startswith("p"):
            columns[label] = value.numpy()
        multiple = multiples(value, result["forecast"], result["spread"].transpose(0, 1))
        columns[f"chance_above_{label}"] = run.calibration.chance(multiple.numpy()).astype(np.float32)
    return columns
