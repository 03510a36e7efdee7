"""The named sets of stations, and the stores for a user's large folders."""

import hashlib
import logging
from functools import partial
from pathlib import Path

import numpy as np

from sensorcast.data.panel import Panel
from sensorcast.data.statistics import Scaling
from sensorcast.datasets import store
from sensorcast.datasets.catalogue import STATION_SETS, data_dir, raw_dir
from sensorcast.datasets.stations.prepare import StationPreparer, open_store
from sensorcast.errors import UserError, unknown
from sensorcast.files import read_json, write_json
from sensorcast.reading.stations.record import first_hour
from sensorcast.reading.stations.selection import EVERY_STATION, Selection
from sensorcast.reading.stations.source import find_source, no_stations

log = logging.getLogger("sensorcast")

WORLD = "Weather5K"
DUTCH = "Weather5K-NL"
# The constants in WEATHER-5K's own code.
OFFICIAL_SCALING = Scaling(
    mean=np.array([12.70852261, 6.52705582, 191.18867587, 3.36941836, 1014.85317029]),
    std=np.array([13.08167293, 12.13875438, 99.67403125, 2.65729403, 9.17480999]),
)
KNMI_NUMBERS = "235 240 242 251 260 269 270 275 279 280 290 310 319 330 340 344 348 350 356 370 375 380"
DUTCH_IDS = tuple(f"06{number}099999" for number in KNMI_NUMBERS.split())
SOURCE_NOTE = "source.json"  # training names no source, and must not undo what `prepare --source` made
STORE_FROM_BYTES = 2**28  # a user's larger folder or zip of stations is streamed into a store


def store_folder(name: str, selection: Selection = EVERY_STATION) -> Path:
    """Where the `selection` of the set called `name` is stored."""
    if name not in STATION_SETS:
        raise unknown("station set", name, STATION_SETS)
    return data_dir() / name if selection == EVERY_STATION else data_dir() / name / f"selection-{selection.key}"


def prepare_stations(name: str, selection: Selection = EVERY_STATION, source: Path | None = None) -> Path:
    """Bring a set's store up to date, and return its folder. The arguments are those of `open_stations`."""
    open_stations(name, selection, source)
    return store_folder(name, selection)


def open_stations(name: str, selection: Selection = EVERY_STATION, source: Path | None = None) -> Panel:
    """Open a set's store, preparing it first if it is absent or its raw files have changed.

    Args:
        name: one of the catalogue's sets of stations.
        selection: which of its stations to take.
        source: where its raw files are, if not in the data folder. Later calls remember it.
    """
    folder = store_folder(name, selection)
    note = store_folder(name) / SOURCE_NOTE
    remembered = _remembered(note)
    world = _raw_places(WORLD) if name == DUTCH else []
    places = [Path(source)] if source else [*remembered, *_raw_places(name), *world]
    is_prepared = (folder / store.MANIFEST).exists()
    for place in places:
        with find_source([place], expected=True) as found:
            if found is None:
                continue
            if place in world and is_prepared and not set(DUTCH_IDS) <= set(found.ids):
                break
            members = partial(_dutch_stations, place=place, required=place in world) if name == DUTCH else list
            training_stop = first_hour(STATION_SETS[name].validation_year)
            panel = store.open_or_prepare(folder, StationPreparer(name, found, selection, training_stop, members))
        if source and [place.resolve()] != remembered:
            write_json(note, str(place.resolve()))
        return panel
    if source:
        raise no_stations(Path(source))
    if is_prepared:
        return open_store(folder)
    instead = f" The full set in {raw_dir(WORLD)} serves too." if name == DUTCH else ""
    raise UserError(
        f"No raw files for {name}, and it is not downloaded for you. "
        f"Put {STATION_SETS[name].files} in {raw_dir(name)}, or give --source.{instead}"
    )


def open_large_source(path: Path, selection: Selection = EVERY_STATION) -> Panel | None:
    """The `selection` of a user's stations at `path`, through a store. None if they are few, or not stations."""
    key = hashlib.sha256(bytes(path.resolve()) + selection.key.encode()).hexdigest()[:12]
    folder = data_dir() / f"stations-{key}"
    if not path.exists() and (folder / store.MANIFEST).exists():
        log.warning("%s is gone. Using the stations prepared in %s.", path, folder)
        return open_store(folder)
    if sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file()) <= STORE_FROM_BYTES:
        return None
    with find_source([path]) as found:
        name = path.absolute().name.partition(".")[0]
        return store.open_or_prepare(folder, StationPreparer(name, found, selection)) if found else None


def _raw_places(name: str) -> list[Path]:
    return [raw_dir(name), raw_dir(f"{name}.zip")]


def _remembered(note: Path) -> list[Path]:
    if not note.exists():
        return []
    place = read_json(note)
    if not isinstance(place, str):
        raise store.in_the_way(note)
    return [Path(place)]


def _dutch_stations(ids: list[str], place: Path, required: bool) -> list[str]:
    """The 22 if `ids` has them all. Files that were given as the Dutch set are otherwise taken as they are."""
    absent = sorted(set(DUTCH_IDS) - set(ids))
    if absent and required:
        raise UserError(
            f"{place} lacks {len(absent)} of the stations of {DUTCH}, such as {absent[0]}. Add their files."
        )
    if absent:
        log.warning("%s lacks %d of the 22 stations of %s. Taking those that it has.", place, len(absent), DUTCH)
        return ids
    if required or len(ids) > len(DUTCH_IDS):
        log.info("Taking the 22 stations of %s from %s. Our published figures use KNMI's records.", DUTCH, place)
    return list(DUTCH_IDS)
