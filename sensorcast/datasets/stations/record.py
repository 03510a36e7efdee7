"""From the rows of a station's files, in any order, to one unbroken hourly record."""

import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sensorcast.data.panel import fingerprint
from sensorcast.errors import UserError

log = logging.getLogger("sensorcast")

VARIABLES = ["TMP", "DEW", "WND_ANGLE", "WND_RATE", "SLP"]
# Wider than any weather on record, so that only markers and slips fall outside.
LOWEST = np.array([-99, -99, 0, 0, 800], np.float32)[:, None]
HIGHEST = np.array([70, 70, 360, 120, 1100], np.float32)[:, None]
FIRST_YEAR, LAST_YEAR = 1900, 2100
STRAY_ROWS, STRAY_HOURS = 24, 2 * 8784  # so few rows, so far from the others, are a mistyped year
NOWHERE = (np.nan, np.nan, np.nan)


@dataclass(frozen=True)
class Rows:
    """One file as parsed. Variables come first, here and in `Record`, because NumPy is slow on a short last axis."""

    file: str
    lines: np.ndarray  # (row,) the numbers that errors quote
    times: np.ndarray  # (row,) datetime64[s], UTC
    values: np.ndarray  # (variable, row) float32
    observed: np.ndarray  # (variable, row) bool
    place: tuple[float, float, float] = NOWHERE
    unit: str = "line"  # what `lines` counts

    def where(self, row: int | np.integer) -> str:
        return f"{self.file}, {self.unit} {self.lines[row]}"


@dataclass(frozen=True)
class Record:
    start: int  # the first row's hour, counted from 1970
    values: np.ndarray  # (variable, hour) float32
    observed: np.ndarray  # (variable, hour) bool
    place: tuple[float, float, float] = NOWHERE  # latitude, longitude and elevation, where the file has them

    @property
    def stop(self) -> int:
        return self.start + self.values.shape[1]

    @property
    def years(self) -> range:
        return years_of(self.start, self.stop)

    @cached_property
    def digest(self) -> str:
        return fingerprint(np.array(self.start), self.values, np.packbits(self.observed))


def first_hour(year: int) -> int:
    return int(np.datetime64(year - 1970, "Y").astype("datetime64[h]").astype(np.int64))


def hourly_times(start: int, stop: int) -> np.ndarray:
    return (np.arange(start, stop) * 3600).astype("datetime64[s]")


def years_of(start: int, stop: int) -> range:
    first, last = np.array([start, stop - 1], "datetime64[h]").astype("datetime64[Y]").astype(int) + 1970
    return range(first, last + 1)


def assemble(parts: list[Rows]) -> Record:
    """Place every row by its time. Of repeated rows, an observation beats a filled value and both beat a blank."""
    if not any(len(part.times) for part in parts):
        raise UserError(f"{parts[0].file} has no rows of data. Remove the file, or choose other stations.")
    parts = [part for part in parts if len(part.times)]
    hours = np.concatenate([checked_hours(part) for part in parts])
    values, observed = (np.concatenate(pieces, axis=1) for pieces in zip(*map(plausible, parts), strict=True))
    start = int(hours.min())
    if (np.diff(hours) == 1).all():
        return Record(start, values, observed, parts[0].place)

    slots = hours - start
    shape = (len(VARIABLES), slots.max() + 1)
    record = Record(start, np.full(shape, np.nan, np.float32), np.zeros(shape, bool), parts[0].place)
    for variable, (column, seen) in enumerate(zip(values, observed, strict=True)):
        for kept in (~np.isnan(column), seen):
            record.values[variable, slots[kept]] = column[kept]
        record.observed[variable, slots[seen]] = True
        beaten = np.flatnonzero(seen & (record.values[variable, slots] != column))
        if len(beaten):
            one = beaten[0]
            other = np.flatnonzero(seen & (slots == slots[one]) & (column != column[one]))[0]
            places = [part.where(row) for part in parts for row in range(len(part.lines))]
            raise UserError(
                f"{places[one]} and {places[other]} are for the same hour, but {VARIABLES[variable]} is "
                f"{column[one]:g} in one and {column[other]:g} in the other. Remove the wrong row."
            )
    return record


def checked_hours(rows: Rows) -> np.ndarray:
    seconds = rows.times.astype(np.int64)
    hours = seconds // 3600

    def refuse(wrong: np.ndarray, cause: str) -> None:
        if wrong.any():
            row = wrong.argmax()
            time = str(rows.times[row]).replace("T", " ")
            raise UserError(f"{rows.where(row)}: {time} {cause}. Correct or remove that row.")

    outside = (hours < first_hour(FIRST_YEAR)) | (hours >= first_hour(LAST_YEAR + 1))
    refuse(outside, f"is outside the years {FIRST_YEAR} to {LAST_YEAR}")
    refuse(hours * 3600 != seconds, "is not on the hour, and station data is hourly")
    ordered = np.sort(hours, kind="stable")  # linear on rows that are already in order
    groups = np.split(ordered, np.flatnonzero(np.diff(ordered) > STRAY_HOURS) + 1)
    smallest = min(groups, key=len)
    if len(groups) > 1 and len(smallest) <= STRAY_ROWS:
        refuse(hours == smallest[0], "is years away from the other rows")
    return hours


def plausible(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The values and mask, with whatever no instrument could have read turned into a gap."""
    possible = (rows.values >= LOWEST) & (rows.values <= HIGHEST)
    wrong = ~possible & ~np.isnan(rows.values)
    if wrong.any():
        row, variable = np.argwhere(wrong.T)[0]
        found = f"{rows.where(row)}: {VARIABLES[variable]} is {rows.values[variable, row]:g}"
        log.warning("%s, outside its physical range. Such values count as missing (%d here).", found, wrong.sum())
    return np.where(possible, rows.values, np.float32(np.nan)), rows.observed & possible
