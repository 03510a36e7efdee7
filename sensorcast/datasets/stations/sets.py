"""The named station sets, and where their raw and prepared files lie."""

import logging
from pathlib import Path

import numpy as np

from sensorcast.data.panel import Panel
from sensorcast.data.statistics import Scaling
from sensorcast.datasets.catalogue import STATION_SETS, data_dir
from sensorcast.datasets.stations.prepare import in_store, no_stations
from sensorcast.datasets.stations.record import first_hour
from sensorcast.datasets.stations.selection import EVERY_STATION, Selection
from sensorcast.datasets.stations.sources import Source, find_source
from sensorcast.datasets.stations.store import MANIFEST, open_store
from sensorcast.errors import UserError, unknown
from sensorcast.files import read_json, write_json

log = logging.getLogger("sensorcast")

WORLD, DUTCH = ("Weather5K", "Weather5K-NL")
TRAINING_STOP = first_hour(2022)
# The constants in WEATHER-5K's own code.
OFFICIAL_SCALING = Scaling(
    mean=np.array([12.70852261, 6.52705582, 191.18867587, 3.36941836, 1014.85317029]),
    std=np.array([13.08167293, 12.13875438, 99.67403125, 2.65729403, 9.17480999]),
)
KNMI_NUMBERS = "235 240 242 251 260 269 270 275 279 280 290 310 319 330 340 344 348 350 356 370 375 380"
DUTCH_IDS = tuple(f"06{number}099999" for number in KNMI_NUMBERS.split())


def store_folder(name: str, selection: Selection = EVERY_STATION) -> Path:
    if name not in STATION_SETS:
        raise unknown("station set", name, STATION_SETS)
    return data_dir() / name if selection == EVERY_STATION else data_dir() / name / f"selection-{selection.key}"


def prepare_stations(name: str, selection: Selection = EVERY_STATION, source: Path | None = None) -> Path:
    """Bring a set's store up to date, and return its folder."""
    open_stations(name, selection, source)
    return store_folder(name, selection)


def open_stations(name: str, selection: Selection = EVERY_STATION, source: Path | None = None) -> Panel:
    """Open a set's store, preparing it first if it is absent or its raw files have changed."""
    store, home = store_folder(name, selection), store_folder(name)
    raw, note = home.parent / "raw_data", home / "source.json"
    if source is not None:
        places = [Path(source)]
    else:
        sets = [name, WORLD] if name == DUTCH else [name]
        places = [raw / f"{one}{suffix}" for one in sets for suffix in ("", ".zip")]
        if note.exists():  # training names no source, and must not undo what `prepare --source` made
            places.insert(0, Path(read_json(note)))
    for place in places:
        if name not in (WORLD, DUTCH) and (table := next(place.glob("*.parquet"), place)).is_file():
            return _open_long_table(name, table, selection, store, note if source else None)
        with find_source(place) as found:
            if found is None:
                continue
            borrowed = name == DUTCH and place in (raw / WORLD, raw / f"{WORLD}.zip")
            if borrowed and (store / MANIFEST).exists() and not set(DUTCH_IDS) <= set(found.files):
                break
            available = dutch_stations(found, place, borrowed) if name == DUTCH else list(found.files)
            ids = selection.choose(available, found.places)
            if source is not None:
                write_json(note, str(place.resolve()))
            return in_store(name, found, ids, store, TRAINING_STOP)
    if source is not None:
        raise no_stations(places[0])
    if (store / MANIFEST).exists():
        return open_store(store)
    instead = f" The full set in {raw / WORLD} serves too." if name == DUTCH else ""
    raise UserError(
        f"No raw files for {name}, and it is not downloaded for you. Put {STATION_SETS[name].files} in {raw / name}, "
        f"or give --source.{instead}"
    )


def _open_long_table(name: str, table: Path, selection: Selection, store: Path, note: Path | None) -> Panel:
    import pandas as pd

    from sensorcast.datasets.stations.frame import frame_stations

    frame = pd.read_parquet(table)
    first = frame.groupby("station")[["latitude", "longitude", "elevation"]].first()
    ids = selection.choose(list(first.index), dict(zip(first.index, first.to_numpy(), strict=True)))
    if note:
        write_json(note, str(table.resolve()))
    return frame_stations(frame[frame["station"].isin(ids)], name, str(table))


def dutch_stations(source: Source, place: Path, required: bool) -> list[str]:
    """The 22 if the source has them all. Files that were given as the Dutch set are otherwise taken as they are."""
    absent = [station for station in DUTCH_IDS if station not in source.files]
    if absent and required:
        raise UserError(
            f"{place} lacks {len(absent)} of the stations of {DUTCH}, such as {absent[0]}. Add their files."
        )
    if absent:
        log.warning("%s lacks %d of the 22 stations of %s. Taking those that it has.", place, len(absent), DUTCH)
        return list(source.files)
    if required or len(source.files) > len(DUTCH_IDS):
        log.info("Taking the 22 stations of %s from %s. Our published figures use KNMI's records.", DUTCH, place)
    return list(DUTCH_IDS)
