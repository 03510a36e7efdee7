"""Finding a set's station files in a folder, a zip or a single file, without reading their rows."""

import gzip
import hashlib
import json
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import IO, Any

import numpy as np

from sensorcast.data.statistics import PERCENTILES
from sensorcast.datasets.stations.isd_lite import FILE_NAME, parse_history, parse_isd
from sensorcast.datasets.stations.record import VARIABLES, Record, Rows, assemble
from sensorcast.datasets.stations.weather5k import has_header, parse_csv
from sensorcast.errors import UserError

STATION_FOLDER = "global_weather_stations"
SYNTHETIC_MARK = "SYNTHETIC.txt"
DESCRIPTIONS = ("meta_info.json", "percentile.json", "isd-history.csv", "isd-history.csv.gz", SYNTHETIC_MARK)
CSV_NAME = re.compile(r"(.+)\.(?:csv|tsv|txt)(\.gz)?", re.IGNORECASE)
IN_FOLDER = re.compile(rf"(^|[/\\]){STATION_FOLDER}[/\\][^/\\]+\.csv(\.gz)?$", re.IGNORECASE)
MAX_FILE_BYTES = 2**28  # 40 times a WEATHER-5K file


@dataclass(frozen=True)
class RawFile:
    path: str  # within a zip, the zip's path and then the member's
    member: tuple[zipfile.ZipFile, zipfile.ZipInfo, Lock] | None = None

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def stamp(self) -> str:
        """Changes whenever the content may have."""
        if self.member:
            return f"{self.name} {self.member[1].file_size} {self.member[1].CRC}"
        with self.reporting():
            stat = os.stat(self.path)
        return f"{self.name} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"

    def read(self, limit: int = MAX_FILE_BYTES + 1) -> bytes:
        with self.reporting(), self.opened() as raw:
            packed = raw.read(2) == b"\x1f\x8b"  # browsers unpack a download and keep its name
            raw.seek(0)
            if packed:
                data = gzip.GzipFile(fileobj=raw).read(limit)
            else:  # asking for more than there is costs several times the read itself
                size = self.member[1].file_size if self.member else os.path.getsize(self.path)
                data = raw.read(min(limit, size))
        if len(data) > MAX_FILE_BYTES:
            raise UserError(f"{self.path} is over the limit of {MAX_FILE_BYTES >> 20} MB for one station's file.")
        return data

    @contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        if not self.member:
            with open(self.path, "rb") as raw:
                yield raw
            return
        archive, info, lock = self.member
        with lock:  # ZipFile guards its reads between threads, but not its count of open members
            member = archive.open(info)
        try:
            yield member
        finally:
            with lock:
                member.close()

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile) as error:
            cause = getattr(error, "strerror", None) or error
            raise UserError(f"Cannot read {self.path}: {cause}. Replace the file with a whole copy.") from error


@dataclass(frozen=True)
class Source:
    files: dict[str, list[RawFile]]  # by station id
    parse: Callable[[bytes, str], Rows]
    places: dict[str, np.ndarray]  # latitude, longitude and elevation, for the stations that are listed
    official: dict[str, np.ndarray] = field(default_factory=dict)  # (variable, PERCENTILES)
    synthetic: bool = False

    def stamp(self, station: str) -> bytes:
        return hashlib.sha256(repr([file.stamp for file in self.files[station]]).encode()).hexdigest().encode()

    def record(self, station: str) -> Record:
        return assemble([self.parse(file.read(), file.path) for file in self.files[station]])


def is_station_source(path: str | Path) -> bool:
    """Whether `path` holds stations in the WEATHER-5K or the ISD-Lite layout."""
    with ExitStack() as stack:
        return bool(station_files(list_files(Path(path), stack))[0])


@contextmanager
def find_source(path: Path) -> Iterator[Source | None]:
    """The stations at `path`, or None if it has none."""
    path = Path(os.path.abspath(path))  # a bare file name has no parent to look in
    with ExitStack() as stack:
        found = list_files(path, stack)
        files, parse = station_files(found)
        if not files:
            yield None
            return
        if path.name == STATION_FOLDER or (path.is_file() and not found[0].member):
            # Pointed at the stations themselves: their descriptions lie beside or above them.
            above = path.parent.parent if path.parent.name == STATION_FOLDER else path.parent
            found += [RawFile(str(above / name)) for name in DESCRIPTIONS if (above / name).is_file()]
        beside = {file.name.removesuffix(".gz"): file for file in found}
        if parse is parse_isd:
            history = beside.get("isd-history.csv")
            yield Source(files, parse, parse_history(history.read(), history.path, list(files)) if history else {})
        else:
            places = by_station(beside.get("meta_info.json"), listed_place)
            official = by_station(beside.get("percentile.json"), listed_thresholds)
            yield Source(files, parse, places, official, SYNTHETIC_MARK in beside)


def list_files(path: Path, stack: ExitStack) -> list[RawFile]:
    """Every file at `path`. A folder's zips are opened only if it has no unpacked stations."""
    found = sorted(walk(str(path), depth=2), key=lambda file: file.path) if path.is_dir() else [RawFile(str(path))]
    if not path.exists():
        return []
    zips = [file for file in found if file.name.lower().endswith(".zip")]
    if zips and not station_files(found)[0]:
        for file in zips:
            with file.reporting():
                archive, lock = stack.enter_context(zipfile.ZipFile(file.path)), Lock()
            members = (RawFile(f"{file.path}/{info.filename}", (archive, info, lock)) for info in archive.infolist())
            found = [member for member in members if member.name[:1] not in ("", ".")] + found
    return found


def walk(folder: str, depth: int) -> Iterator[RawFile]:
    with RawFile(folder).reporting():
        entries = [entry for entry in os.scandir(folder) if not entry.name.startswith(".")]
    for entry in entries:
        if not entry.is_dir():
            yield RawFile(entry.path)
        elif depth and os.access(entry.path, os.R_OK):
            yield from walk(entry.path, depth - 1)


def station_files(found: list[RawFile]) -> tuple[dict[str, list[RawFile]], Callable[[bytes, str], Rows]]:
    """The files of each station, and their parser."""
    tables = [file for file in found if CSV_NAME.fullmatch(file.name) and not file.name.startswith("isd-history")]
    chosen = [file for file in tables if IN_FOLDER.search(file.path)]
    yearly = [file for file in found if FILE_NAME.fullmatch(file.name)]
    if not chosen and not yearly:
        # Loose CSVs may be anything, such as a forecast written beside the data.
        chosen = [file for file in tables if has_header(file.read(4096))]
    pattern, parse = (CSV_NAME, parse_csv) if chosen else (FILE_NAME, parse_isd)
    files: dict[str, list[RawFile]] = {}
    for file in chosen or yearly:
        files.setdefault(pattern.sub(r"\1", file.name), []).append(file)
    return files, parse


def by_station(file: RawFile | None, convert: Callable[[Any], np.ndarray]) -> dict[str, np.ndarray]:
    if file is None:
        return {}
    data = file.read()
    try:
        return {CSV_NAME.sub(r"\1", name): convert(entry) for name, entry in json.loads(data).items()}
    except (ValueError, TypeError, AttributeError) as error:
        raise UserError(f"{file.path} is not as WEATHER-5K writes it: {error}. Replace or remove it.") from error


def listed_place(entry: dict[str, Any]) -> np.ndarray:
    fields = {name.lower(): value for name, value in entry.items()}
    return np.array([fields.get(name) for name in ("latitude", "longitude", "elevation")], float)


def listed_thresholds(entry: list[list[float]]) -> np.ndarray:
    return np.array(entry, np.float32).reshape(len(VARIABLES), len(PERCENTILES))
