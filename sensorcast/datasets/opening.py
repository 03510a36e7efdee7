"""Opening any data that a config can name: a set of the catalogue, a prepared folder, or a user's own files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sensorcast.data.panel import Panel
from sensorcast.datasets.catalogue import STATION_SETS
from sensorcast.datasets.prepare import channel_names, open_table
from sensorcast.datasets.stations.sets import open_large_source, open_stations
from sensorcast.errors import UserError
from sensorcast.reading.options import NO_OPTIONS, ReadOptions
from sensorcast.reading.panels import read_panel
from sensorcast.reading.stations import EVERY_STATION, Selection

__all__ = ["Selection", "channel_names", "open_data"]


def open_data(
    name: str,
    path: str | Path | None = None,
    *,
    options: ReadOptions = NO_OPTIONS,
    selection: Selection = EVERY_STATION,
    channels: Sequence[str] = (),
) -> Panel:
    """A data set in its own units. A named one is downloaded and prepared first, if need be.

    Args:
        name: a named set, or what to call the data at `path`.
        path: a user's own file or folder.
        options: how to read the data at `path`.
        selection: which stations to take, of a set of stations.
        channels: those of `channel_names(name)` that a named table should have as inputs.
    """
    if channels and (path is not None or name in STATION_SETS):
        raise UserError(f"{name} has no channel {channels[0]!r}: only the named tables have further channels.")
    if path is not None:
        if options == NO_OPTIONS and (stored := open_large_source(Path(path), selection)):
            return replace(stored, name=name)
        return read_panel(Path(path), options, name, selection=selection).panel
    if name in STATION_SETS:
        return open_stations(name, selection)
    if selection != EVERY_STATION:
        raise UserError(f"{name} is one table, so DATASET.PARAM.stations, count and box do not apply. Remove them.")
    return open_table(name, channels)
