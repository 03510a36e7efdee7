"""Stations laid out by (station, year, hour, variable) in `.npy` files that are filled one station at a time."""

import math
import os
import secrets
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np

from sensorcast.data.folding import HOURS_PER_YEAR, year_positions
from sensorcast.data.statistics import PERCENTILES, moments, percentiles
from sensorcast.datasets.stations.record import VARIABLES, Record, first_hour, hourly_times
from sensorcast.files import make_folder, read_json, write_json

FORMAT = 1
ENTRY = np.dtype(
    [
        ("stamp", "S64"),  # of the files that the station was read from; empty until it is written
        ("digest", "S64"),
        ("hours", "<i8", 2),  # of the first row and after the last, counted from 1970
        ("span", "<i8", 2),  # the same for observations
        ("place", "<f8", 3),
        ("moments", "<f8", (3, len(VARIABLES))),
        ("thresholds", "<f4", (len(VARIABLES), len(PERCENTILES))),
    ]
)


def describe(record: Record, training_stop: int | None, stamp: bytes = b"") -> np.ndarray:
    """A station's ENTRY. Its statistics cover the hours before `training_stop`."""
    entry = np.zeros((), ENTRY)
    entry["stamp"], entry["digest"], entry["place"] = stamp, record.digest, record.place
    entry["hours"] = record.start, record.stop
    seen = record.start + np.flatnonzero(record.observed.any(axis=0))
    entry["span"] = (seen[0], seen[-1] + 1) if len(seen) else record.start
    if training_stop is not None:
        training = slice(max(0, training_stop - record.start))
        values, observed = record.values.T[training], record.observed.T[training]
        entry["moments"], entry["thresholds"] = moments(values, observed), percentiles(values, observed)
    return entry


@dataclass(frozen=True)
class Layout:
    ids: list[str]
    years: range
    training_stop: int | None  # the hour after the last that statistics cover

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return len(self.ids), len(self.years), HOURS_PER_YEAR, len(VARIABLES)

    @cached_property
    def slots(self) -> np.ndarray:
        hours = hourly_times(first_hour(self.years.start), first_hour(self.years.stop))
        return year_positions(hours, self.years.start)

    def runs(self, start: int, stop: int) -> list[tuple[slice, slice]]:
        """Hours [start, stop) in unbroken runs, each as a slice of a record and a slice of a folded station."""
        slots = self.slots[start - first_hour(self.years.start) :][: stop - start]
        edges = [0, *(np.flatnonzero(np.diff(slots) > 1) + 1), len(slots)]
        return [(slice(a, b), slice(slots[a], slots[a] + b - a)) for a, b in pairwise(edges)]

    def fold(self, record: Record) -> tuple[np.ndarray, np.ndarray]:
        """One station's values and mask, each (year * hour, variable)."""
        shape = (len(self.years) * HOURS_PER_YEAR, len(VARIABLES))
        values, observed = np.full(shape, np.nan, np.float32), np.zeros(shape, bool)
        for hours, slots in self.runs(record.start, record.stop):
            for variable in range(len(VARIABLES)):  # NumPy is slow on a short last axis
                values[slots, variable] = record.values[variable, hours]
                observed[slots, variable] = record.observed[variable, hours]
        return values, observed


class Grid:
    """A folder of arrays. Access is by position in the file, since mapped pages would count as our memory."""

    def __init__(self, folder: Path) -> None:
        saved = read_json(folder / "layout.json")
        if saved["format"] != FORMAT:
            raise ValueError(f"{folder} is in another format")
        self.folder = folder
        self.layout = Layout(saved["ids"], range(*saved["years"]), saved["training_stop"])
        self.sites = {station: site for site, station in enumerate(self.layout.ids)}
        mapped = {name: np.load(self.path(name), mmap_mode="r") for name in ("values", "observed", "stations")}
        self.headers = {name: (array.offset, array.dtype, array.shape[1:]) for name, array in mapped.items()}

    @classmethod
    def create(cls, store: Path, layout: Layout) -> "Grid":
        folder = make_folder(store / f"grid-{secrets.token_hex(4)}")
        arrays = ("values", np.float32, layout.shape), ("observed", np.bool_, layout.shape)
        for name, dtype, shape in (*arrays, ("stations", ENTRY, layout.shape[:1])):
            np.lib.format.open_memmap(folder / f"{name}.npy", "w+", dtype, shape)
        years = [layout.years.start, layout.years.stop]
        saved = {"format": FORMAT, "ids": layout.ids, "years": years, "training_stop": layout.training_stop}
        write_json(folder / "layout.json", saved)
        return cls(folder)

    def path(self, name: str) -> Path:
        return self.folder / f"{name}.npy"

    @property
    def finished(self) -> bool:
        """A finished grid is never written again: another process may be training on it."""
        return self.path("coordinates").exists()

    def put(self, station: str, record: Record, entry: np.ndarray) -> None:
        values, observed = self.layout.fold(record)
        # The entry goes last, because it says that the station is done.
        for name, array in (("values", values), ("observed", observed), ("stations", entry)):
            with self.path(name).open("r+b") as file:
                file.seek(self.headers[name][0] + self.sites[station] * array.nbytes)
                file.write(array.reshape(-1).view(np.uint8).data)

    def get(self, station: str, stamp: bytes) -> Record | None:
        """The station, if it was read from files with this stamp and reached the disk whole."""
        if station not in self.sites or (entry := self.read("stations", station)[0])["stamp"] != stamp:
            return None
        start, stop = entry["hours"].tolist()
        runs = self.layout.runs(start, stop)
        folded = (self.read(name, station).reshape(-1, len(VARIABLES)) for name in ("values", "observed"))
        values, observed = (np.concatenate([array[slots] for _, slots in runs]).T.copy() for array in folded)
        record = Record(start, values, observed, tuple(entry["place"]))
        return record if record.digest == entry["digest"].decode() else None

    def read(self, name: str, station: str) -> np.ndarray:
        offset, dtype, shape = self.headers[name]
        count = math.prod(shape)
        return np.fromfile(self.path(name), dtype, count, offset=offset + self.sites[station] * count * dtype.itemsize)

    def flush(self) -> None:
        for name in self.headers:
            with self.path(name).open("r+b") as file:
                os.fsync(file.fileno())
