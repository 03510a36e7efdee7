"""From (site, step, series) arrays to the long table that users get."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from sensorcast.data.schema import Schema


def in_data_units(stored: np.ndarray, schema: Schema) -> np.ndarray:
    """With each series' level put back. Only then are float64's digits needed."""
    return stored + schema.levels if schema.levels.any() else stored


def ids(schema: Schema) -> pd.Index:
    """The sites' names, or else the series', of the type that they had in the user's data."""
    names = pd.Index(schema.sites or schema.series)
    return names.astype("int64") if schema.whole_number_ids and names.str.fullmatch(r"-?\d{1,18}").all() else names


def long_table(
    schema: Schema, times: np.ndarray, wanted: np.ndarray, columns: Mapping[str, np.ndarray]
) -> pd.DataFrame:
    """The cells that the (site, step, series) mask `wanted` has. Rows go by series, then variable, then time."""
    site, series, step = np.nonzero(wanted.transpose(0, 2, 1))
    labels = {"timestamp": schema.clock.index(times).take(step)}
    if schema.sites:
        labels |= {"series": ids(schema).take(site), "variable": pd.Index(schema.series).take(series)}
    else:
        labels["series"] = ids(schema).take(series)
    return pd.DataFrame(labels | {name: values[site, step, series] for name, values in columns.items()}, copy=False)
