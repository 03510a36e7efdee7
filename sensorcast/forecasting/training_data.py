"""The data that `fit` is given: its panel, and how a config finds it again."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sensorcast.data.panel import Panel, make_panel
from sensorcast.datasets.opening import Selection
from sensorcast.errors import UserError
from sensorcast.forecasting.any_data import as_path, read_any
from sensorcast.forecasting.times import as_time, parsed_time
from sensorcast.reading.options import NO_OPTIONS, ReadOptions, read_options
from sensorcast.reading.stations import long_frame
from sensorcast.reading.writing import as_table
from sensorcast.runs import names


@dataclass(frozen=True)
class TrainingData:
    panel: Panel
    notes: list[str]  # what was understood
    options: ReadOptions  # what was settled
    files: list[Path]
    config_keys: dict[str, Any]
    copy: dict[str, Any]  # a part for the run that holds the data, if no one path does


def read_training_data(
    data: Any, reading: Mapping[str, Any], settings: Mapping[str, Any], until: Any = None
) -> TrainingData:
    """Read `fit`'s `data`, which may be a panel already. The other arguments are `fit`'s too."""
    path = as_path(data)
    path = path and path.absolute()
    if isinstance(data, Panel):
        panel, notes, options, files = data, [], NO_OPTIONS, []
    else:
        name = (path and path.name.partition(".")[0]) or "data"
        selection = Selection(*(settings.get(f"DATASET.PARAM.{key}") for key in ("stations", "count", "box")))
        stop = None if until is None else parsed_time(until, "until")
        read = read_any(path or data, read_options(reading), name, selection=selection, until=stop)
        panel, notes, options, files = read.panel, read.notes, read.options, read.files
    if until is not None:
        panel = rows_before(panel, as_time(until, panel.clock, "until"))
    if path and until is None:
        keys = {"DATASET.PARAM.path": str(path), "DATASET.PARAM.read": _with_full_paths(reading)}
        return TrainingData(panel, notes, options, files, keys, {})
    table = as_table(panel) if panel.positions is None else long_frame(panel)  # weather stations lie year by year
    keys = {"DATASET.PARAM.path": names.TABLE, "DATASET.PARAM.read": {}}
    return TrainingData(panel, notes, options, files, keys, {names.TABLE: table.to_parquet})


def _with_full_paths(reading: Mapping[str, Any]) -> dict[str, Any]:
    graph = reading.get("graph")
    return {**reading, "graph": str(Path(graph).expanduser().absolute())} if graph else dict(reading)


def rows_before(panel: Panel, time: np.datetime64) -> Panel:
    """`panel` as it was at `time`. Series that had not begun are left out, as if it had been read then."""
    stop = int(np.searchsorted(panel.times, time))
    values = panel.measured(0, stop) + panel.schema.levels
    begun = np.isfinite(values).any(axis=1)
    if not begun.any():
        raise UserError(f"The data has no values before {time}. Choose a later time.")
    sites = np.flatnonzero(begun.any(axis=1))
    series = np.arange(len(panel.series)) if panel.schema.sites else np.flatnonzero(begun[0])

    def kept(array: np.ndarray) -> np.ndarray:
        array = array[sites] if len(array) > 1 else array
        return array[..., series] if array.shape[-1] > 1 else array

    schema = replace(
        panel.schema,
        targets=tuple(panel.schema.targets[one] for one in series),
        sites=tuple(panel.schema.sites[one] for one in sites) if panel.schema.sites else (),
    )
    return make_panel(
        panel.name,
        schema,
        panel.times[:stop],
        kept(values),
        inputs={name: kept(array[:, panel.between(0, stop)]) for name, array in panel.inputs.items()},
        static={name: kept(array) for name, array in panel.static.items()},
        graph=None if panel.graph is None else panel.graph[np.ix_(series, series)],
        synthetic=panel.synthetic,
    )
