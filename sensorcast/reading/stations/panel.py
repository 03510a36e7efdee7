"""From stations' records to a panel that is folded by year."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TypeVar

import numpy as np

from sensorcast.data.clock import Clock
from sensorcast.data.folding import HOURS_PER_YEAR, year_positions
from sensorcast.data.panel import Panel, Summary, fingerprint, site_coordinates
from sensorcast.data.schema import COORDINATES, Schema, Variable
from sensorcast.data.statistics import PERCENTILES, moments, percentiles
from sensorcast.data.weather import WEATHER
from sensorcast.errors import UserError
from sensorcast.reading.stations.record import VARIABLES, Record, first_hour, hourly_times, years_of

Result = TypeVar("Result")

MAX_THREADS = 32  # each holds one station, so this bounds memory
MAX_MEMORY_YEARS = 10_000  # station-years without a store: 2.2 GB
UNKNOWN_PLACE = -9999  # stands for NaN in a fingerprint

# What is known of a station without reading its values.
FACTS = np.dtype(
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


def facts_of(record: Record, training_stop: int | None, stamp: bytes = b"") -> np.ndarray:
    """The FACTS of a `record` that was read from files with this `stamp`. Statistics end at `training_stop`."""
    facts = np.zeros((), FACTS)
    facts["stamp"] = stamp
    facts["digest"] = record.digest
    facts["place"] = record.place
    facts["hours"] = record.start, record.stop
    seen = record.start + np.flatnonzero(record.observed.any(axis=0))
    facts["span"] = (seen[0], seen[-1] + 1) if len(seen) else record.start
    if training_stop is not None:
        hours = max(0, training_stop - record.start)
        training = record.values.T[:hours], record.observed.T[:hours]
        facts["moments"] = moments(*training)
        facts["thresholds"] = percentiles(*training)
    return facts


@dataclass(frozen=True)
class StationYears:
    """The axes of an array of (station, year, hour, variable), in which every year has a leap year's hours."""

    ids: list[str]
    years: range
    training_stop: int | None  # the hour after the last that statistics cover

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return len(self.ids), len(self.years), HOURS_PER_YEAR, len(VARIABLES)

    def lay_out(self, record: Record) -> tuple[np.ndarray, np.ndarray]:
        """The values and the mask of `record`, each (year * hour, variable)."""
        shape = (len(self.years) * HOURS_PER_YEAR, len(VARIABLES))
        values = np.full(shape, np.nan, np.float32)
        observed = np.zeros(shape, bool)
        for hours, slots in self.stretches(record.start, record.stop):
            for variable in range(len(VARIABLES)):  # NumPy is slow on a short last axis
                values[slots, variable] = record.values[variable, hours]
                observed[slots, variable] = record.observed[variable, hours]
        return values, observed

    def stretches(self, start: int, stop: int) -> list[tuple[slice, slice]]:
        """The hours [start, stop), cut at each absent 29 February, as slices of a record and of what it lays out to."""
        slots = self._slots[start - first_hour(self.years.start) :][: stop - start]
        cuts = [0, *(np.flatnonzero(np.diff(slots) > 1) + 1), len(slots)]
        return [(slice(first, end), slice(slots[first], slots[end - 1] + 1)) for first, end in pairwise(cuts)]

    @cached_property
    def _slots(self) -> np.ndarray:
        hours = hourly_times(first_hour(self.years.start), first_hour(self.years.stop))
        return year_positions(hours, self.years.start)


@dataclass(frozen=True)
class Listed:
    """What a source says about its stations apart from their rows."""

    name: str
    coordinates: np.ndarray  # (station, 3)
    official: np.ndarray | None = None  # (station, variable, PERCENTILES)
    synthetic: bool = False

    @classmethod
    def nowhere(cls, name: str, stations: int, synthetic: bool = False) -> "Listed":
        """For a set called `name`, of this many `stations`, whose places only their records give."""
        return cls(name, np.full((stations, len(COORDINATES)), np.nan), synthetic=synthetic)

    def located(self, facts: np.ndarray) -> np.ndarray:
        """The coordinates, completed by the places in the stations' `facts`."""
        return np.where(np.isnan(self.coordinates), facts["place"], self.coordinates)


def folded_panel(listed: Listed, axes: StationYears, facts: np.ndarray, values: np.ndarray, seen: np.ndarray) -> Panel:
    """The panel of `listed` stations with these `facts`, whose `values` and mask `seen` lie along `axes`."""
    start = facts["hours"].min()
    stop = facts["hours"].max()
    times = hourly_times(start, stop)
    clock = Clock("h")
    coordinates = listed.located(facts)
    spans = facts["span"] - start
    spans[spans[:, 0] == spans[:, 1]] = 0
    summary = None
    if axes.training_stop is not None and axes.training_stop > start:
        steps = int(min(axes.training_stop, stop) - start)
        summary = Summary(steps, facts["moments"].copy(), facts["thresholds"].copy())
    flat = (len(axes.ids), -1, len(VARIABLES))
    static = tuple(Variable(name, "static") for name in COORDINATES)
    return Panel(
        name=listed.name,
        schema=Schema(clock, WEATHER, static=static, sites=tuple(axes.ids)),
        times=times,
        calendar=clock.calendar(times),
        values=values.reshape(flat),
        observed=seen.reshape(flat),
        spans=spans,
        fingerprint=fingerprint(np.array(axes.ids), facts["digest"], np.nan_to_num(coordinates, nan=UNKNOWN_PLACE)),
        positions=year_positions(times, axes.years.start),
        static=site_coordinates(coordinates),
        official_thresholds=listed.official,
        summary=summary,
        synthetic=listed.synthetic,
    )


def memory_panel(listed: Listed, records: dict[str, Record]) -> Panel:
    """The panel of `listed` stations, in memory. `records` is emptied on the way, so that none is held twice."""
    facts = np.stack([facts_of(record, None) for record in records.values()])
    axes = StationYears(list(records), years_of(facts["hours"].min(), facts["hours"].max()), None)
    require_room(len(records), axes.years)
    shape = (len(records), len(axes.years) * HOURS_PER_YEAR, len(VARIABLES))
    values = np.empty(shape, np.float32)
    observed = np.empty(shape, bool)
    for site, station in enumerate(axes.ids):
        values[site], observed[site] = axes.lay_out(records.pop(station))
    return folded_panel(listed, axes, facts, values, observed)


def require_room(stations: int, years: range) -> None:
    """Refuse to hold this many `stations` over these `years` in memory."""
    if stations * len(years) > MAX_MEMORY_YEARS:
        raise UserError(
            f"{stations} stations over {years[0]} to {years[-1]} are more than the {MAX_MEMORY_YEARS:,} "
            "station-years that are read into memory. Give fewer stations, or only their recent data."
        )


def each_station(work: Callable[[str], Result], ids: Sequence[str], title: str) -> list[Result]:
    """Run `work` on each of `ids` in threads, under a progress bar with this `title`.

    Parsing releases the GIL. After a failure, stations under way are finished and the others are not begun.
    """
    if len(ids) == 1:
        return [work(ids[0])]
    from tqdm import tqdm

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    pool = ThreadPoolExecutor(min(cores, MAX_THREADS))
    try:
        return list(tqdm(pool.map(work, ids), title, len(ids), unit="station", delay=2, mininterval=1))
    finally:
        pool.shutdown(cancel_futures=True)
