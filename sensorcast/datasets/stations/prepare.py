"""Reading a source's stations on every core, into memory or into a store that resumes."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import numpy as np

from sensorcast.data.folding import HOURS_PER_YEAR
from sensorcast.data.panel import Panel, fingerprint
from sensorcast.datasets.stations.grid import Grid, Layout, describe
from sensorcast.datasets.stations.record import NOWHERE, VARIABLES, Record, years_of
from sensorcast.datasets.stations.selection import EVERY_STATION, Selection
from sensorcast.datasets.stations.sources import Source, find_source
from sensorcast.datasets.stations.store import DAMAGE, GRIDS, MANIFEST, Listing, make_panel, open_store, publish
from sensorcast.errors import UserError
from sensorcast.files import make_folder

log = logging.getLogger("sensorcast")
Result = TypeVar("Result")

MAX_THREADS = 32  # each holds one station, so this bounds memory
MAX_MEMORY_YEARS = 10_000  # station-years without a store: 2.2 GB
LAYOUTS = (
    "global_weather_stations/<id>.csv[.gz] as in WEATHER-5K, that set's zip, or ISD-Lite's <USAF>-<WBAN>-<YEAR>[.gz]"
)


class OutOfYearsError(Exception):
    """A station reaches past the grid, which must be laid out again over the years in `args[0]`."""


def read_stations(path: str | Path, selection: Selection = EVERY_STATION, store: Path | None = None) -> Panel:
    """The stations at `path`, in memory, or through a store at `store` that later calls reuse."""
    path = Path(path)
    with find_source(path) as source:
        if source is None:
            if store is not None and not path.exists() and (store / MANIFEST).exists():
                log.warning("%s is gone. Using the stations prepared in %s.", path, store)
                return open_store(store)
            raise no_stations(path)
        ids = selection.choose(list(source.files), source.places)
        name = path.absolute().name.partition(".")[0]
        if store is None:
            return in_memory(listing_of(name, source, ids), ids, source.record)
        return in_store(name, source, ids, store, None)


def no_stations(path: Path) -> UserError:
    return UserError(f"{path} {'has no station files' if path.exists() else 'does not exist'}. Expected {LAYOUTS}.")


def in_memory(listing: Listing, ids: list[str], record_of: Callable[[str], Record]) -> Panel:
    def read(station: str) -> Record:
        record = record_of(station)
        check_size(record.years)
        return record

    def check_size(years: range) -> None:
        if len(ids) * len(years) > MAX_MEMORY_YEARS:
            raise UserError(
                f"{len(ids)} stations over {years[0]} to {years[-1]} are more than the {MAX_MEMORY_YEARS:,} "
                "station-years that are read into memory. Give fewer stations, or only their recent data."
            )

    records = each_station(read, ids, f"Reading {listing.name}")
    entries = np.stack([describe(record, None) for record in records])
    layout = Layout(ids, years_of(entries["hours"].min(), entries["hours"].max()), None)
    check_size(layout.years)
    shape = (len(ids), len(layout.years) * HOURS_PER_YEAR, len(VARIABLES))
    values, observed = np.empty(shape, np.float32), np.empty(shape, bool)
    for site in reversed(range(len(ids))):
        values[site], observed[site] = layout.fold(records.pop())
    return make_panel(listing, layout, entries, values, observed)


def in_store(name: str, source: Source, ids: list[str], store: Path, training_stop: int | None) -> Panel:
    """Open `store`, first bringing it up to date with `source` if it must."""
    listing, stamps = listing_of(name, source, ids), {station: source.stamp(station) for station in ids}
    settings = np.array(repr((name, stamps, training_stop, listing.synthetic)).encode())
    stamp = fingerprint(settings, listing.coordinates, np.zeros(0) if listing.official is None else listing.official)
    with suppress(UserError):  # no lock is needed to read, so a store may be read-only
        return open_store(store, stamp)
    with writing(store):
        with suppress(UserError):  # another process may have done it while we waited
            return open_store(store, stamp)
        (store / MANIFEST).unlink(missing_ok=True)
        log.info("Preparing %d stations of %s in %s", len(ids), name, store)
        publish(fill(name, source, stamps, store, training_stop), listing, stamp)
        return open_store(store)


def fill(name: str, source: Source, stamps: dict[str, bytes], store: Path, training_stop: int | None) -> Grid:
    """A grid of every station. One that an earlier grid holds from the same files is copied, not parsed."""
    ids, grids = list(stamps), []
    for folder in store.glob(GRIDS):
        with suppress(*DAMAGE):
            grids.append(Grid(folder))

    def fetch(station: str) -> tuple[Record, Grid | None]:
        for grid in grids:
            if record := grid.get(station, stamps[station]):
                return record, grid
        return source.record(station), None

    def write(station: str) -> range:
        record, holder = first if station == ids[0] else fetch(station)
        if union([years, record.years]) != years:
            raise OutOfYearsError(union([years, record.years]))
        if holder is not draft:
            draft.put(station, record, describe(record, training_stop, stamps[station]))
        return record.years

    # The years are not known until every file is read. Start from the first station's, and lay out again if wrong.
    first = fetch(ids[0])
    years = union([first[0].years, *(grid.layout.years for grid in grids)])
    while True:
        layout = Layout(ids, years, training_stop)
        unfinished = (grid for grid in grids if grid.layout == layout and not grid.finished)
        draft = next(unfinished, None) or Grid.create(store, layout)
        grids = [draft, *(grid for grid in grids if grid is not draft)]
        try:
            years = union(each_station(write, ids, f"Preparing {name}"))
        except OutOfYearsError as error:
            years = error.args[0]
        if years == layout.years:
            return draft


def union(spans: list[range]) -> range:
    return range(min(span.start for span in spans), max(span.stop for span in spans))


def listing_of(name: str, source: Source, ids: list[str]) -> Listing:
    official = None
    if source.official:
        unlisted = np.full_like(next(iter(source.official.values())), np.nan)
        official = np.stack([source.official.get(station, unlisted) for station in ids])
    return Listing(name, np.array([source.places.get(station, NOWHERE) for station in ids]), official, source.synthetic)


def usable_cores() -> int:
    return min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, MAX_THREADS)


def each_station(work: Callable[[str], Result], ids: Sequence[str], title: str) -> list[Result]:
    """Run `work` in threads. After a failure, stations under way are finished and the others are not begun."""
    if len(ids) == 1:
        return [work(ids[0])]
    from tqdm import tqdm

    pool = ThreadPoolExecutor(usable_cores())
    try:
        return list(tqdm(pool.map(work, ids), title, len(ids), unit="station", delay=2, mininterval=1))
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def writing(store: Path) -> Iterator[None]:
    """Be the only process that writes to `store`."""
    from filelock import FileLock, Timeout

    lock = FileLock(make_folder(store) / ".lock")
    try:
        try:
            lock.acquire(timeout=0)
        except Timeout:
            log.info("Waiting for another process that is preparing %s", store)
            lock.acquire()
        yield
    except OSError as error:
        cause = error.strerror or error
        raise UserError(f"Cannot write the store {store}: {cause}. Mend that and run again to resume.") from error
    finally:
        lock.release()
