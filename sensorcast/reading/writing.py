"""A panel as a table that anyone can open, and that reads back as the very same panel. A run keeps its data so."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sensorcast.data.panel import Panel, make_panel
from sensorcast.data.schema import Schema
from sensorcast.reading.names import JOIN
from sensorcast.reading.sheet import Sheet

_DESCRIPTION = "sensorcast"  # the key of `DataFrame.attrs`, which pandas saves in a Parquet file


def as_table(panel: Panel) -> pd.DataFrame:
    """`panel` with a row for each site and step, and a column for each series and input. Categories are their codes."""
    sites = panel.schema.sites
    site_count = len(panel.values)
    values = np.stack([np.where(seen, own, np.nan) for own, seen in map(panel.block, range(site_count))])
    blocks = [values + panel.schema.levels if panel.schema.levels.any() else values]
    names = list(panel.series)
    for name, own in panel.inputs.items():
        blocks.append(np.broadcast_to(own, (site_count, *own.shape[1:])))
        names += [name] if own.shape[2] == 1 else [series + JOIN + name for series in panel.series]
    if len(set(names)) < len(names):
        names = [f"{at} {name}" for at, name in enumerate(names)]
    index = panel.clock.index(np.tile(panel.times, site_count))
    table = pd.DataFrame(np.concatenate(blocks, axis=2).reshape(len(index), -1), index, names)
    if sites:
        table["station" if "station" not in names else "station "] = np.repeat(sites, panel.steps)
    links = None if panel.graph is None else np.nonzero(panel.graph)
    table.attrs[_DESCRIPTION] = {
        "schema": panel.schema.to_json(),
        "inputs": {name: own.shape for name, own in panel.inputs.items()},
        "static": {name: own.tolist() for name, own in panel.static.items()},
        "graph": None
        if links is None or panel.graph is None
        else [one.tolist() for one in (*links, panel.graph[links])],
        "synthetic": panel.synthetic,
        "fingerprint": panel.fingerprint,
    }
    return table


def from_sheet(sheet: Sheet, name: str) -> Panel | None:
    """The panel, called `name`, that `as_table` saved as `sheet`. None for any other sheet, or one that was edited."""
    about = sheet.attributes.get(_DESCRIPTION)
    if about is None:
        return None
    try:
        panel = _rebuilt(sheet.frame, about, name)
        return replace(panel, synthetic=about["synthetic"]) if panel.fingerprint == about["fingerprint"] else None
    except (ValueError, KeyError, TypeError, IndexError, AttributeError):
        return None


def _rebuilt(table: pd.DataFrame, about: dict[str, Any], name: str) -> Panel:
    schema = Schema.from_json(about["schema"])
    site_count = max(len(schema.sites), 1)
    numbers = table.iloc[:, :-1] if schema.sites else table
    cells = numbers.to_numpy().reshape(site_count, -1, numbers.shape[1])
    start = len(schema.series)
    inputs = {}
    for key, (sites, _, width) in about["inputs"].items():
        inputs[key] = cells[:sites, :, start : start + width]
        start += width
    graph = None
    if about["graph"] is not None:
        rows, columns, weights = about["graph"]
        graph = np.zeros((len(schema.series), len(schema.series)), np.float32)
        graph[rows, columns] = weights
    times = table.index[: cells.shape[1]].to_numpy("datetime64[s]")
    static = {key: np.array(own, float) for key, own in about["static"].items()}
    return make_panel(name, schema, times, cells[:, :, : len(schema.series)], inputs=inputs, static=static, graph=graph)
