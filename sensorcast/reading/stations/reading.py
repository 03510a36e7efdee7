"""Reading weather stations into memory."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from sensorcast.data.panel import Panel
from sensorcast.errors import UserError
from sensorcast.reading.stations.formats import NAMELESS, frame_reports
from sensorcast.reading.stations.identity import KnownStations, Matcher
from sensorcast.reading.stations.panel import Listed, each_station, memory_panel, require_room
from sensorcast.reading.stations.record import VARIABLES, Record, assemble
from sensorcast.reading.stations.selection import EVERY_STATION, Selection
from sensorcast.reading.stations.source import StationSource, find_source, no_stations
from sensorcast.reading.stations.weather5k import WEATHER_5K

log = logging.getLogger("sensorcast")


def find_stations(
    sources: Sequence[Path] | pd.DataFrame, selection: Selection = EVERY_STATION, known: KnownStations | None = None
) -> Panel | None:
    """The weather stations in `sources`, or None if they are some other table.

    Args:
        sources: files, folders and zips, or a frame.
        selection: which of the stations to take.
        known: a run's stations. Those among `sources` get the run's ids, whatever their format calls them.
    """
    return _find(sources, selection, known, expected=known is not None)


def read_stations(source: str | Path | pd.DataFrame, selection: Selection = EVERY_STATION) -> Panel:
    """The `selection` of the weather stations in `source`, which must hold some."""
    sources = source if isinstance(source, pd.DataFrame) else [Path(source)]
    panel = _find(sources, selection, known=None, expected=True)
    if panel is not None:
        return panel
    if isinstance(sources, pd.DataFrame):
        raise UserError(f"The DataFrame needs a column of times, and some of {', '.join(VARIABLES)}.")
    raise no_stations(sources[0])


def _find(
    sources: Sequence[Path] | pd.DataFrame, selection: Selection, known: KnownStations | None, expected: bool
) -> Panel | None:
    if isinstance(sources, pd.DataFrame):
        return _from_frame(sources, selection, known, expected)
    with find_source(sources, expected) as source:
        if source is None:
            return None
        name = sources[0].absolute().name.partition(".")[0]
        return _from_files(name, source, selection, known)


def _from_files(name: str, source: StationSource, selection: Selection, known: KnownStations | None) -> Panel:
    ids = selection.choose(source.ids, source.places)
    listed = source.listed(name, ids)
    records = _records(source.record, ids, name)
    if known is None:
        return _panel(listed, records)
    for station, place in zip(ids, listed.coordinates, strict=True):
        records[station] = records[station].at(place)
    published = set(filter(source.is_published, ids))
    records = Matcher(known, source.noaa).renamed(records, set(filter(source.is_nameless, ids)), published)
    return _panel(Listed.nowhere(name, len(records), source.is_synthetic), records)


def _from_frame(frame: pd.DataFrame, selection: Selection, known: KnownStations | None, expected: bool) -> Panel | None:
    found = frame_reports(frame, expected)
    if found is None:
        return None
    form, reports, numbered = found
    ids = selection.choose(list(reports), {station: np.array(part.place) for station, part in reports.items()})
    records = _records(lambda station: assemble(station, [reports[station]]), ids, "stations")
    if known is None:
        panel = _panel(Listed.nowhere("stations", len(records)), records)
        return replace(panel, schema=replace(panel.schema, whole_number_ids=numbered))
    published = set() if form is WEATHER_5K else set(ids)
    records = Matcher(known, None).renamed(records, {NAMELESS} & set(ids), published)
    return _panel(Listed.nowhere("stations", len(records)), records)


def _records(read: Callable[[str], Record], ids: list[str], name: str) -> dict[str, Record]:
    def read_if_there_is_room(station: str) -> Record:
        record = read(station)
        require_room(len(ids), record.years)
        return record

    return dict(zip(ids, each_station(read_if_there_is_room, ids, f"Reading {name}"), strict=True))


def _panel(listed: Listed, records: dict[str, Record]) -> Panel:
    measured = np.any([record.observed.any(axis=1) for record in records.values()], axis=0)
    if not measured.all():
        log.warning("No station has any %s.", " or ".join(np.array(VARIABLES)[~measured]))
    return memory_panel(listed, records)
