"""The stations in some files, folders or zips. Their rows are read only when they are asked for."""

import hashlib
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np

from sensorcast.errors import UserError
from sensorcast.reading.finding import DataFile, find_files
from sensorcast.reading.names import listing
from sensorcast.reading.stations import weather5k
from sensorcast.reading.stations.files import TABLE_SUFFIX, first_lines, is_parquet, name_of, stamp_of, stem
from sensorcast.reading.stations.formats import FormatFile, recognise
from sensorcast.reading.stations.identity import NOAA_LIST, NoaaList
from sensorcast.reading.stations.isd import ISD_LITE
from sensorcast.reading.stations.panel import Listed, each_station
from sensorcast.reading.stations.record import NOWHERE, Record, Reports, assemble
from sensorcast.reading.stations.unsupported import SUPPORTED, refuse_unsupported
from sensorcast.reading.stations.weather5k import WEATHER_5K

log = logging.getLogger("sensorcast")

MAX_SHARED_ROWS = 50_000_000
SYNTHETIC_MARK = "SYNTHETIC.txt"
DESCRIPTIONS = (weather5k.PLACES_FILE, weather5k.THRESHOLDS_FILE, NOAA_LIST, f"{NOAA_LIST}.gz", SYNTHETIC_MARK)


class StationSource:
    """Stations in `files`, with the `descriptions` that lie beside them, by name."""

    def __init__(self, files: list[FormatFile], descriptions: dict[str, DataFile]) -> None:
        self.files = files
        self.descriptions = descriptions
        self.is_synthetic = SYNTHETIC_MARK in descriptions
        self.own_files: dict[str, list[FormatFile]] = {}  # those that are named for their station
        for one in files:
            if one.station is not None:
                self.own_files.setdefault(one.station, []).append(one)
        self.shared_files = [one for one in files if one.station is None]

    @cached_property
    def ids(self) -> list[str]:
        return sorted({*self.own_files, *self._shared_reports})

    @cached_property
    def noaa(self) -> NoaaList | None:
        file = self.descriptions.get(NOAA_LIST)
        return NoaaList(file) if file else None

    @cached_property
    def places(self) -> dict[str, np.ndarray]:
        """Latitude, longitude and elevation, as far as they are known without reading each station's own files."""
        places = {}
        for station in self.ids:
            shared = (np.array(part.place) for _, part in self._shared_reports.get(station, ()))
            place = next((place for place in shared if not np.isnan(place).all()), None)
            if place is None and self.is_published(station) and self.noaa:
                # An ISD-Lite file's name is an entry of the list, so no other entry may stand in for it.
                exact = any(one.format is ISD_LITE for one in self._files_of(station))
                place = None if exact and station not in self.noaa.rows else self.noaa.place(station)
            if place is not None:
                places[station] = place
        return places | weather5k.listed_places(self.descriptions.get(weather5k.PLACES_FILE))

    def listed(self, name: str, ids: list[str]) -> Listed:
        """What the descriptions say about the stations `ids`, for a set called `name`."""
        coordinates = np.array([self.places.get(station, NOWHERE) for station in ids])
        thresholds = weather5k.listed_thresholds(self.descriptions.get(weather5k.THRESHOLDS_FILE))
        official = None
        if thresholds:
            unlisted = np.full_like(next(iter(thresholds.values())), np.nan)
            official = np.stack([thresholds.get(station, unlisted) for station in ids])
        return Listed(name, coordinates, official, self.is_synthetic)

    def is_published(self, station: str) -> bool:
        """Whether `station` comes in an agency's format, so that the user did not choose its id."""
        return any(one.format is not WEATHER_5K for one in self._files_of(station))

    def is_nameless(self, station: str) -> bool:
        """Whether `station` is only the name of its file."""
        return all(stem(name_of(one.file)) == station for one in self._files_of(station))

    def stamp(self, station: str) -> bytes:
        """Changes whenever the files of `station` may have."""
        stamps = [stamp_of(one.file) for one in self._files_of(station)]
        return hashlib.sha256(repr(stamps).encode()).hexdigest().encode()

    def record(self, station: str) -> Record:
        """Read `station`."""
        parts = [part for one in self.own_files.get(station, ()) for part in one.read().values()]
        parts += [part for _, part in self._shared_reports.get(station, ())]
        if not parts:
            path = self._files_of(station)[0].file.label
            raise UserError(f"{path} has no rows of data. Remove the file, or choose other stations.")
        return assemble(station, parts)

    def _files_of(self, station: str) -> list[FormatFile]:
        return [*self.own_files.get(station, ()), *(one for one, _ in self._shared_reports.get(station, ()))]

    @cached_property
    def _shared_reports(self) -> dict[str, list[tuple[FormatFile, Reports]]]:
        """What the files with a column of stations hold. They must be read even to list their stations."""
        files = {one.file.label: one for one in self.shared_files}
        row_counts: list[int] = []

        def read(label: str) -> dict[str, Reports]:
            content = files[label].read()
            row_counts.append(sum(len(reports.times) for reports in content.values()))
            if sum(row_counts) > MAX_SHARED_ROWS:
                raise UserError(
                    f"Files with a column of stations are read whole, and these pass the limit of {MAX_SHARED_ROWS:,} "
                    "rows. Give fewer, or save each station as <id>.csv in WEATHER-5K's layout."
                )
            return content

        contents = each_station(read, list(files), "Reading") if files else []
        found: dict[str, list[tuple[FormatFile, Reports]]] = {}
        for one, content in zip(files.values(), contents, strict=True):
            for station, reports in content.items():
                found.setdefault(station, []).append((one, reports))
        if not found and not self.own_files:
            raise UserError(f"{self.shared_files[0].file.label} has no rows of data.")
        return found


@contextmanager
def find_source(paths: Sequence[Path], expected: bool = False) -> Iterator[StationSource | None]:
    """The stations at `paths`, or None if they hold none. If stations are `expected`, less proof is needed."""
    paths = [Path(os.path.abspath(path)) for path in paths if path.exists()]
    with ExitStack() as open_zips:
        files = find_files(paths, open_zips)
        # A zip in a folder counts only if the folder has no unpacked stations, since they may have come out of it.
        loose = [file for file in files if not file.member or file.path in paths]
        packed = [file for file in files if file.member and file.path not in paths]
        found = _station_files(loose, expected) or _station_files(packed, expected)
        if not any(weather5k.IN_STATION_FOLDER.search(one.file.label) for one in found):
            _account_for_others(loose if found else files, found, expected)
        # Given the stations themselves, their descriptions lie beside or above them.
        around = [DataFile(_home(path) / name) for path in paths for name in DESCRIPTIONS]
        described = [file for file in (*around, *files) if name_of(file) in DESCRIPTIONS and file.path.is_file()]
        described.sort(key=lambda file: file.member is None)  # the last of a name counts
        descriptions = {name_of(file).removesuffix(".gz"): file for file in described}
        yield StationSource(found, descriptions) if found else None


def no_stations(path: Path) -> UserError:
    """The error for a `path` that should have held stations."""
    cause = "has no station files" if path.exists() else "does not exist"
    return UserError(f"{path} {cause}. The supported formats are {SUPPORTED}.")


def _home(path: Path) -> Path:
    folder = path if path.is_dir() else path.parent
    return folder.parent if folder.name == weather5k.STATION_FOLDER else folder


def _candidates(files: list[DataFile]) -> list[DataFile]:
    """Those that the user named, or whose names are those of tables."""
    assert ISD_LITE.file_name
    return [
        file
        for file in files
        if name_of(file) not in DESCRIPTIONS
        and (file.named or TABLE_SUFFIX.search(name_of(file)) or ISD_LITE.file_name.fullmatch(name_of(file)))
    ]


def _station_files(files: list[DataFile], expected: bool) -> list[FormatFile]:
    if in_folder := [file for file in files if weather5k.IN_STATION_FOLDER.search(file.label)]:
        return [FormatFile(file, WEATHER_5K, stem(name_of(file))) for file in in_folder]
    # Loose files may be anything, such as a forecast written beside the data.
    found = {file: recognise(file, expected) for file in _candidates(files)}
    if any(found.values()) and not expected:  # beside other stations, a file with fewer variables is one too
        found = {file: one or recognise(file, expected=True) for file, one in found.items()}
    return [one for one in found.values() if one]


def _account_for_others(files: list[DataFile], found: list[FormatFile], expected: bool) -> None:
    """Refuse files of stations in a format that is not supported, and say which tables and columns are left out."""
    for header, one in {one.header: one for one in found if one.format is WEATHER_5K}.items():
        weather5k.warn_of_unread(one.file.label, header)
    read = {one.file for one in found}
    others = [file for file in _candidates(files) if file not in read]
    for file in others:
        if not is_parquet(file):
            lines = first_lines(file)
            refuse_unsupported(file.label, lines, expected and not found)
    if found and others:
        log.warning(
            "Left out, since they hold no stations that can be read: %s.", listing([name_of(file) for file in others])
        )
