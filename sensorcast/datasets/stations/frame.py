"""Stations from a long DataFrame, with one row per station and hour."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_float_dtype

from sensorcast.data.panel import Panel
from sensorcast.datasets.stations.prepare import in_memory
from sensorcast.datasets.stations.record import NOWHERE, Record, assemble
from sensorcast.datasets.stations.sources import CSV_NAME, RawFile
from sensorcast.datasets.stations.store import Listing
from sensorcast.datasets.stations.table import NEEDED, PLACE, as_text, column_name, find_columns, place, table_rows
from sensorcast.datasets.stations.weather5k import has_header, text_table
from sensorcast.errors import UserError

COLUMNS = ["STATION", *NEEDED]


def is_station_frame(frame: object) -> bool:
    """Whether `frame` has a station, a time and the five variables, as columns or in its index."""
    return isinstance(frame, pd.DataFrame) and set(COLUMNS) <= set(map(column_name, labelled(frame)[0]))


def frame_stations(frame: pd.DataFrame, name: str = "stations", owner: str = "The DataFrame") -> Panel:
    """The stations of a long DataFrame, checked as files are. Errors count rows from 0, as `iloc` does."""
    labels, columns = labelled(frame)
    found = find_columns(labels, COLUMNS, owner)
    table = pd.DataFrame({ours: columns[index].array for ours, index in found.items()})
    if table.empty:
        raise UserError(f"{owner} has no rows.")
    members = rows_by_station(table["STATION"], owner)
    ids, rows = sorted(members), table_rows(table, owner, "row")

    def record_of(station: str) -> Record:
        own = members[station]
        values, observed = rows.values[:, own], rows.observed[:, own]
        part = replace(rows, lines=own, times=rows.times[own], values=values, observed=observed, place=NOWHERE)
        return assemble([part])

    known = table[[column for column in PLACE if column in table]]
    places = np.array([place(known.iloc[members[station]]) for station in ids])
    return in_memory(Listing(name, places, None, synthetic=False), ids, record_of)


def file_stations(path: Path) -> Panel | None:
    """The stations of one long Parquet or CSV file, or None if it has no station column with the five variables."""
    file = RawFile(str(path))
    if path.is_file() and path.suffix.lower() in (".parquet", ".pq"):
        from pyarrow.parquet import read_schema

        try:
            frame = pd.read_parquet(path) if set(COLUMNS) <= set(map(column_name, read_schema(path).names)) else None
        except (OSError, ValueError) as error:
            raise UserError(f"Cannot read {path}, which is damaged or not what its name says: {error}") from error
    elif path.is_file() and CSV_NAME.fullmatch(path.name) and has_header(file.read(4096), COLUMNS):
        frame = text_table(file.read(), file.path)
    else:
        return None
    return None if frame is None else frame_stations(frame, path.name.partition(".")[0], str(path))


def long_frame(panel: Panel) -> pd.DataFrame:
    """What `frame_stations` would read as `panel`."""
    parts = []
    for site, station in enumerate(panel.schema.sites):
        values, observed = panel.block(site)
        columns = dict(zip(panel.series, np.where(observed, values, np.nan).T, strict=True))
        where = dict(zip(PLACE, panel.coordinates[site], strict=True))
        parts.append(pd.DataFrame({"STATION": station, "DATE": panel.times, **columns, **where}))
    return pd.concat(parts, ignore_index=True)


def labelled(frame: pd.DataFrame) -> tuple[list[object], list[pd.Series | pd.Index]]:
    """The labels and the cells of every column, and of the index levels that do not repeat a column."""
    labels: list[object] = list(frame.columns)
    columns: list[pd.Series | pd.Index] = [column for _, column in frame.items()]
    for level, label in enumerate(frame.index.names):
        if column_name(label) is None or column_name(label) not in map(column_name, labels):
            labels.append(label)
            columns.append(frame.index.get_level_values(level))
    # Where no label says which column is meant, a plain "id" and the only column of times will do.
    names = set(map(column_name, labels))
    if "STATION" not in names:
        labels = ["STATION" if str(label).strip().lower() == "id" else label for label in labels]
    timed = [index for index, column in enumerate(columns) if is_datetime64_any_dtype(column)]
    if "DATE" not in names and len(timed) == 1:
        labels[timed[0]] = "DATE"
    return labels, columns


def rows_by_station(cells: pd.Series, owner: str) -> dict[str, np.ndarray]:
    text = as_text(cells.convert_dtypes() if is_float_dtype(cells) else cells)  # so that 260.0 is station 260
    if (text == "").any():
        raise UserError(f"{owner}, row {(text == '').idxmax()}: the station is blank. Correct or remove that row.")
    return {str(station): rows for station, rows in text.groupby(text).indices.items()}
