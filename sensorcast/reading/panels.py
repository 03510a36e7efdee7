"""The one way from a user's files or frames to a panel."""

import os
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sensorcast.data.panel import Panel
from sensorcast.data.weather import WEATHER
from sensorcast.errors import UserError
from sensorcast.reading.context import Reading
from sensorcast.reading.expected import Expected
from sensorcast.reading.finding import expand, find_files
from sensorcast.reading.formats import as_pandas, load_sheets
from sensorcast.reading.names import count, listing, respell
from sensorcast.reading.options import NO_OPTIONS, ReadOptions
from sensorcast.reading.sheet import FRAME_LABEL, Sheet, from_frame
from sensorcast.reading.stacking import stack
from sensorcast.reading.stations import EVERY_STATION, KnownStations, Selection, find_stations
from sensorcast.reading.tables import TableReader
from sensorcast.reading.timing import time_columns
from sensorcast.reading.writing import from_sheet

__all__ = ["Expected", "ReadResult", "read_panel"]

_FORECAST_COLUMNS = {"timestamp", "forecast"}


@dataclass(frozen=True)
class ReadResult:
    panel: Panel
    notes: list[str]  # what was understood, in sentences for the user
    options: ReadOptions  # what was settled, for `Expected.options`
    files: list[Path]  # every file that was read


def read_panel(
    source: Any,
    options: ReadOptions = NO_OPTIONS,
    name: str = "data",
    *,
    selection: Selection = EVERY_STATION,
    expected: Expected | None = None,
    until: pd.Timestamp | None = None,
    levels: bool = True,
) -> ReadResult:
    """Read a user's data, whether a table or weather stations.

    Args:
        source: A file, folder, zip or pattern; a pandas, Polars or Arrow frame; or a list of any of these.
        options: What the user says about the data, such as the roles of its columns.
        name: What to call the panel.
        selection: Which weather stations to take.
        expected: What a run knows. The panel is then on the run's clock, and holds those of its series or sites that
            the data has, as the run spells and orders them, and after them any new ones. Absent inputs are left out.
        until: A table's rows from this time on are dropped before anything is judged. With no zone, it is local time.
        levels: False keeps large readings as they are and takes no coordinates unasked, as runs of format 1 did.
    """
    parts = list(source) if isinstance(source, list | tuple) else [source]
    paths = [path for part in parts if isinstance(part, str | os.PathLike) for path in expand(part)]
    frames = [as_pandas(part) for part in parts if not isinstance(part, str | os.PathLike)]
    if not parts:
        raise UserError("The list of data is empty. Give a path or a table.")
    reading = Reading(options, expected)
    if panel := _weather_stations(paths, frames, selection, reading):
        panel = replace(panel, name=name)
        files = [file for path in paths for file in (path.rglob("*") if path.is_dir() else [path]) if file.is_file()]
    else:
        _require_no_selection(name, selection)
        sheets, files = _load_files(paths, reading) if paths else ([], [])
        labels = [FRAME_LABEL] if len(parts) == 1 else [f"DataFrame {at + 1}" for at in range(len(frames))]
        sheets += map(from_frame, frames, labels)
        is_lone_file = len(sheets) == len(files) == 1 and not expected and options == NO_OPTIONS
        panel = from_sheet(sheets[0], name) if is_lone_file else None
        panel = panel or TableReader(stack(sheets, reading), reading, name, until, plain=not levels).read()
    if options.graph and not expected:
        panel = _with_graph(panel, Path(options.graph).expanduser(), reading)
        files.append(Path(options.graph).expanduser())
    return ReadResult(panel, reading.notes, reading.settled, files)


def _require_no_selection(name: str, selection: Selection) -> None:
    """Refuse a `selection` of stations for the table called `name`."""
    if selection != EVERY_STATION:
        raise UserError(f"{name} is one table, so DATASET.PARAM.stations, count and box do not apply. Remove them.")


def _weather_stations(
    paths: list[Path], frames: list[pd.DataFrame], selection: Selection, reading: Reading
) -> Panel | None:
    """The stations, if the data is in a weather format. With reading options it is a table, whatever it holds."""
    options = reading.options
    schema = reading.expected.schema if reading.expected else None
    if schema and (not schema.sites or reading.hints.station_column or schema.series != [one.name for one in WEATHER]):
        return None
    if replace(options, holidays=None, graph=None) != NO_OPTIONS or (paths and frames):
        return None
    known = None
    if schema and reading.expected:
        history = reading.expected.history
        known = KnownStations(schema.sites, history.coordinates if history else np.full((len(schema.sites), 3), np.nan))
    panel = find_stations(paths or (frames[0] if len(frames) == 1 else pd.concat(frames)), selection, known)
    if panel is None:
        return None
    sites = respell(list(panel.schema.sites), schema.sites if schema else ())
    panel = replace(panel, schema=replace(panel.schema, sites=tuple(sites)))
    first, last = (str(time)[:10] for time in panel.times[[0, -1]])
    reading.note(f"{count(len(panel.schema.sites), 'weather station')}, hourly from {first} to {last}.")
    holidays = schema.holidays if schema else options.holidays
    if not holidays:
        return panel
    return replace(
        panel, schema=replace(panel.schema, holidays=holidays), fingerprint=f"{panel.fingerprint}-{holidays}"
    )


def _load_files(paths: list[Path], reading: Reading) -> tuple[list[Sheet], list[Path]]:
    """The tables at `paths`, and the files on disk that held them."""
    with ExitStack() as open_zips:
        found = find_files(paths, open_zips)
        if graph := reading.options.graph or reading.hints.graph:
            found = [file for file in found if file.named or file.path.resolve() != Path(graph).expanduser().resolve()]
        loaded = load_sheets(found, reading)
    # A folder may also hold notes, a list of sites, or an earlier forecast. So may what a pattern matches.
    if len(found) > 1 or not all(file.named for file in found):
        loaded = [(file, sheet) for file, sheet in loaded if not set(sheet.keys) >= _FORECAST_COLUMNS] or loaded
        timed = [(file, sheet) for file, sheet in loaded if file.named or _has_times(sheet, reading)]
        loaded = timed or loaded
    if not loaded:
        raise UserError(
            f"Found no table in {listing(paths)}. Give CSV, Excel, Parquet, HDF or NumPy files, "
            "or the files of weather stations."
        )
    used = {file.label for file, _ in loaded}
    if passed_over := [file.label for file in found if file.label not in used]:
        reading.note(f"Passed over what is no table of readings: {listing(passed_over)}.")
    if len(loaded) > 1:
        reading.note(f"Read {len(loaded):,} files as one table: {listing([file.label for file, _ in loaded], 3)}.")
    return [sheet for _, sheet in loaded], list(dict.fromkeys(file.path for file, _ in loaded))


def _has_times(sheet: Sheet, reading: Reading) -> bool:
    given = reading.options.time_column
    if given and sheet.find(given) is None and sheet.find(given.split("+")[0]) is None:
        return False
    return time_columns(sheet, reading) is not None


def _with_graph(panel: Panel, path: Path, reading: Reading) -> Panel:
    from sensorcast.reading.graph import read_graph

    if panel.schema.sites:
        raise UserError("--graph links the series of a table. Stations are placed by their latitude and longitude.")
    graph = read_graph(path, panel.series)
    reading.note(f"The graph in {path} has {count(int((graph != 0).sum() - (graph.diagonal() != 0).sum()), 'link')}.")
    return replace(panel, graph=graph)
