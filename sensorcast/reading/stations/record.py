"""From a station's reports, in any order, to one unbroken hourly record."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sensorcast.data.folding import HOURS_PER_YEAR
from sensorcast.data.panel import fingerprint
from sensorcast.data.weather import WEATHER
from sensorcast.errors import UserError

log = logging.getLogger("sensorcast")

VARIABLES = [variable.name for variable in WEATHER]
DIRECTION = VARIABLES.index("WND_ANGLE")
SPEED = VARIABLES.index("WND_RATE")
PRESSURE = VARIABLES.index("SLP")
# Wider than any weather on record, so that only markers and slips fall outside.
LOWEST = np.array([-99, -99, 0, 0, 800], np.float32)[:, None]
HIGHEST = np.array([70, 70, 360, 120, 1100], np.float32)[:, None]
YEARS = range(1900, 2101)
HOUR = 3600  # seconds
# So few rows, so far from the others, are a mistyped year.
STRAY_ROWS = 24
STRAY_HOURS = 2 * HOURS_PER_YEAR
RARE_PRESSURE = 0.1  # with fewer sea-level pressures than this for each altimeter setting, the settings are used

Place = tuple[float, float, float]  # latitude, longitude and elevation
NOWHERE: Place = (np.nan, np.nan, np.nan)


@dataclass(frozen=True)
class Reports:
    """Rows of a file, in our units. Variables come first, since NumPy is slow on a short last axis."""

    times: np.ndarray  # (row,) datetime64[s] in UTC; NaT for a row that has no place in time
    values: np.ndarray  # (variable, row) float32, NaN where there is none
    observed: np.ndarray  # (variable, row) bool; False where a value was only filled in
    where: Callable[[int], str]  # a row's file and line
    hourly: bool  # whether rows must be on the hour. If not, the one nearest each hour is taken
    altimeter: np.ndarray | None = None  # (row,) in hPa
    place: Place = NOWHERE
    aliases: frozenset[str] = frozenset()  # other ids that the file gives the station

    def take(self, rows: np.ndarray) -> "Reports":
        """The reports at the positions `rows`."""
        return replace(
            self,
            times=self.times[rows],
            values=self.values[:, rows],
            observed=self.observed[:, rows],
            where=lambda row: self.where(int(rows[row])),
            altimeter=None if self.altimeter is None else self.altimeter[rows],
        )


@dataclass(frozen=True)
class Record:
    """One station, hour by hour."""

    start: int  # the first hour, counted from 1970
    values: np.ndarray  # (variable, hour) float32
    observed: np.ndarray  # (variable, hour) bool
    place: Place = NOWHERE
    aliases: frozenset[str] = frozenset()

    @property
    def stop(self) -> int:
        return self.start + self.values.shape[1]

    @property
    def years(self) -> range:
        return years_of(self.start, self.stop)

    def at(self, place: np.ndarray) -> "Record":
        """The record with the latitude, longitude and elevation in `place`, as far as they are known."""
        latitude, longitude, elevation = np.where(np.isnan(place), self.place, place).tolist()
        return replace(self, place=(latitude, longitude, elevation))

    @cached_property
    def digest(self) -> str:
        return fingerprint(np.array(self.start), self.values, np.packbits(self.observed))


def first_hour(year: int) -> int:
    """The hour at which `year` begins, counted from 1970."""
    return int(np.datetime64(year - 1970, "Y").astype("datetime64[h]").astype(np.int64))


def hourly_times(start: int, stop: int) -> np.ndarray:
    """The times of the hours [start, stop)."""
    return (np.arange(start, stop) * HOUR).astype("datetime64[s]")


def years_of(start: int, stop: int) -> range:
    """The years that the hours [start, stop) touch."""
    first, last = np.array([start, stop - 1], "datetime64[h]").astype("datetime64[Y]").astype(int) + 1970
    return range(first, last + 1)


def empty_record(start: int, stop: int) -> Record:
    """A record of the hours [start, stop) that holds only gaps."""
    shape = (len(VARIABLES), stop - start)
    return Record(start, np.full(shape, np.nan, np.float32), np.zeros(shape, bool))


def assemble(station: str, parts: list[Reports]) -> Record:
    """The record of `station`, from the `parts` that its files hold. Each has at least one row."""
    for part in parts:
        _check_times(part)
    seconds = np.concatenate([part.times.astype(np.int64) for part in parts])
    values = np.concatenate([_plausible(part) for part in parts], axis=1)
    observed = np.concatenate([part.observed for part in parts], axis=1) & ~np.isnan(values)
    if all(part.hourly for part in parts):
        record = _by_hour(parts, seconds // HOUR, values, observed)
    else:
        values[~observed] = np.nan
        _choose_pressure(station, parts, values)
        record = _nearest_each_hour(seconds, values)
    located = (part.place for part in parts if not np.isnan(part.place).all())
    aliases = frozenset().union(*(part.aliases for part in parts))
    return replace(record, place=next(located, NOWHERE), aliases=aliases)


def merged(records: list[Record]) -> Record:
    """One station's `records` from several sources. Where two observed the same hour, the first counts."""
    if len(records) == 1:
        return records[0]
    whole = empty_record(min(record.start for record in records), max(record.stop for record in records))
    for record in records:
        hours = slice(record.start - whole.start, record.stop - whole.start)
        open_hours = ~whole.observed[:, hours] & ~np.isnan(record.values)
        np.copyto(whole.values[:, hours], record.values, where=open_hours)
        whole.observed[:, hours] |= record.observed
    return replace(whole, place=records[0].place)


def _by_hour(parts: list[Reports], hours: np.ndarray, values: np.ndarray, observed: np.ndarray) -> Record:
    """Of repeated rows, an observation beats a filled value and both beat a blank."""
    start = int(hours.min())
    if (np.diff(hours) == 1).all():
        return Record(start, values, observed)
    record = empty_record(start, int(hours.max()) + 1)
    slots = hours - start
    for variable, (column, seen) in enumerate(zip(values, observed, strict=True)):
        for kept in (~np.isnan(column), seen):
            record.values[variable, slots[kept]] = column[kept]
        record.observed[variable, slots[seen]] = True
        beaten = np.flatnonzero(seen & (record.values[variable, slots] != column))
        if len(beaten):
            one = beaten[0]
            other = np.flatnonzero(seen & (slots == slots[one]) & (column != column[one]))[0]
            raise UserError(
                f"{_where(parts, one)} and {_where(parts, other)} are for the same hour, but {VARIABLES[variable]} is "
                f"{column[one]:g} in one and {column[other]:g} in the other. Remove the wrong row."
            )
    return record


def _nearest_each_hour(seconds: np.ndarray, values: np.ndarray) -> Record:
    """Each variable comes from the nearest report that has it. Of two equally near, the earlier counts."""
    hours = (seconds + HOUR // 2) // HOUR
    order = np.lexsort((seconds, np.abs(seconds - hours * HOUR), hours))
    hours = hours[order]
    values = values[:, order]
    present = ~np.isnan(values)
    # A direction stays with its speed, so that a calm does not borrow the direction of another report.
    present[DIRECTION] = present[SPEED] | (present[DIRECTION] & ~np.isin(hours, hours[present[SPEED]]))
    # Rows that hold nothing, such as a model's forecasts for the days to come, do not lengthen the record.
    covered = hours[present.any(axis=0)] if present.any() else hours
    record = empty_record(int(covered[0]), int(covered[-1]) + 1)
    for variable, has_value in enumerate(present):
        reported, nearest = np.unique(hours[has_value], return_index=True)
        record.values[variable, reported - record.start] = values[variable, has_value][nearest]
    return replace(record, observed=~np.isnan(record.values))


def _choose_pressure(station: str, parts: list[Reports], values: np.ndarray) -> None:
    """Put the altimeter setting in `values` if the station hardly reports sea-level pressure.

    The two are never mixed, since on high ground they differ by more than the weather does from hour to hour.
    """
    settings = np.concatenate(
        [np.full(len(part.times), np.nan) if part.altimeter is None else part.altimeter for part in parts]
    )
    possible = (settings >= LOWEST[PRESSURE]) & (settings <= HIGHEST[PRESSURE])
    if np.isfinite(values[PRESSURE]).sum() < RARE_PRESSURE * possible.sum():
        log.info("%s reports little or no sea-level pressure, so its altimeter setting stands in.", station)
        values[PRESSURE] = np.where(possible, settings, np.nan)


def _where(parts: list[Reports], row: int) -> str:
    """The file and line of a `row` that is counted through all the `parts`."""
    for part in parts:
        if row < len(part.times):
            break
        row -= len(part.times)
    return part.where(row)


def _check_times(reports: Reports) -> None:
    seconds = reports.times.astype(np.int64)
    hours = seconds // HOUR

    def refuse(wrong: np.ndarray, cause: str, mend: str = "Correct or remove that row.") -> None:
        if wrong.any():
            row = int(wrong.argmax())
            time = str(reports.times[row]).replace("T", " ")
            raise UserError(f"{reports.where(row)}: {time} {cause}. {mend}")

    outside = (hours < first_hour(YEARS.start)) | (hours >= first_hour(YEARS.stop))
    refuse(outside, f"is outside the years {YEARS[0]} to {YEARS[-1]}")
    if not reports.hourly:
        return  # an archive of reports may well hold a few from years before the rest
    refuse(
        hours * HOUR != seconds,
        "is not on the hour, and this layout is hourly",
        "Correct that row. For stations at another step, give --station-column.",
    )
    ordered = np.sort(hours, kind="stable")  # linear on rows that are already in order
    groups = np.split(ordered, np.flatnonzero(np.diff(ordered) > STRAY_HOURS) + 1)
    smallest = min(groups, key=len)
    if len(groups) > 1 and len(smallest) <= STRAY_ROWS:
        refuse(hours == smallest[0], "is years away from the other rows")


def _plausible(reports: Reports) -> np.ndarray:
    """The values, with whatever no instrument could have read turned into a gap."""
    possible = (reports.values >= LOWEST) & (reports.values <= HIGHEST)
    wrong = ~possible & ~np.isnan(reports.values)
    if wrong.any():
        row, variable = np.argwhere(wrong.T)[0]
        found = f"{reports.where(int(row))}: {VARIABLES[variable]} is {reports.values[variable, row]:g}"
        log.warning("%s, outside its physical range. Such values count as missing (%d here).", found, wrong.sum())
    return np.where(possible, reports.values, np.float32(np.nan))
