"""From a column of dates, in any type or spelling, to seconds since 1970."""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from sensorcast.data.clock import DAY
from sensorcast.errors import UserError
from sensorcast.reading.columns import TEXT_KINDS, arrow_text, distinct_text, spread_sample
from sensorcast.reading.context import Reading
from sensorcast.reading.dates import NONE, ORDERS, is_date, read_day, reads_as_date, split_time
from sensorcast.reading.names import words
from sensorcast.reading.numbers import loose_numbers

YEAR_NAMES = ("year", "yr", "yyyy", "jahr", "année", "año")
TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}  # in a second

_PLAIN_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?")
_ORDER_WORDS = {"dmy": "day", "mdy": "month", "ymd": "year"}
_LATEST_SHORT_YEAR = 2049  # a record whose last year is written 50 ended in 1950
_SPREADSHEET_1970 = 25_569  # a spreadsheet's count of days on 1 January 1970
_IN_ORDER = 0.1  # a table is in order if at most this share of its changes of date go the wrong way
_CLEARLY = 3  # times the misfit of the best order, at which another is ruled out


@dataclass(frozen=True)
class Stamps:
    """A time for each row, in seconds since 1970."""

    wall: np.ndarray  # as written, on the writer's clock; NONE where a row has no time
    offsets: np.ndarray | None = None  # seconds ahead of UTC, if the table says
    zone: str | None = None  # if the table names one

    def take(self, rows: np.ndarray) -> "Stamps":
        return Stamps(self.wall[rows], None if self.offsets is None else self.offsets[rows], self.zone)

    def later_by(self, seconds: np.ndarray | None) -> "Stamps":
        return self if seconds is None else Stamps(_add(self.wall, seconds), self.offsets, self.zone)


def show(seconds: int) -> str:
    return str(np.datetime64(int(seconds), "s")).replace("T", " ").removesuffix(":00")


def _add(times: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    return np.where((times == NONE) | (seconds == NONE), NONE, times + seconds)


def read_stamps(
    column: pd.Series, reading: Reading, name: str = "", within_day: np.ndarray | None = None
) -> Stamps | None:
    """The times in the `column` called `name`, or None if it has none. `within_day` adds each row's seconds."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "M":
        return from_typed(column).later_by(within_day)
    if stamps := from_format(column, reading):
        return stamps.later_by(within_day)
    if reading.options.date_format:
        return None
    if column.dtype.kind in TEXT_KINDS and any(map(is_date, spread_sample(column))):
        return from_text(column, reading, within_day)
    stamps = from_numbers(loose_numbers(column), name, reading)
    return stamps.later_by(within_day) if stamps else None


def from_typed(column: pd.Series | pd.Index) -> Stamps:
    index = column if isinstance(column, pd.DatetimeIndex) else pd.DatetimeIndex(column)
    instants = _whole_seconds(index)
    if index.tz is None:
        return Stamps(instants)
    wall = _whole_seconds(index.tz_localize(None))
    return Stamps(wall, wall - instants, getattr(index.tz, "key", None) or getattr(index.tz, "zone", None))


def _whole_seconds(index: pd.DatetimeIndex) -> np.ndarray:
    return to_seconds(index.asi8, TICKS[index.unit])


def to_seconds(ticks: np.ndarray, per_second: int) -> np.ndarray:
    """Whole seconds. Fractions are cut where the fewest fall, so that 0.49 and 1.51 of one logger give 0 and 1."""
    absent = ticks == NONE
    seconds = ticks // per_second
    fractions = (ticks - seconds * per_second)[~absent]
    if fractions.any():
        mean = np.exp(2j * np.pi * fractions / per_second).mean()
        usual = (np.angle(mean) / (2 * np.pi) + 0.25) % 1 - 0.25 if abs(mean) > 0.5 else 0.5
        seconds = (ticks + round((0.5 - usual) * per_second)) // per_second
    seconds[absent] = NONE
    return seconds


def from_format(column: pd.Series, reading: Reading) -> Stamps | None:
    """The times as --date-format spells them, or None if there is no format or it does not fit."""
    form = reading.options.date_format or reading.hints.date_format
    if not form:
        return None
    codes, cells = distinct_text(column)
    try:
        instants = pd.to_datetime(cells, format=form, errors="coerce", utc=True)
        local = pd.to_datetime(cells, format=re.sub(r"\s*%[zZ].*", "", form), errors="coerce", exact=False)
    except (ValueError, re.error) as error:
        raise UserError(f"Cannot use --date-format {form}: {error}. Write it like '%d/%m/%Y %H:%M'.") from error
    found = instants.notna()
    if not found.any() or (not reading.options.date_format and found.mean() < 0.5):
        return None
    wall = np.where(found, _whole_seconds(local), NONE)
    offsets = (wall - _whole_seconds(instants))[codes] if "%z" in form.lower() else None
    if "%y" in form:
        read = local[found]
        years = _full_years(read.year.to_numpy() % 100, reading)
        wall[found] = _midnights(years, read.month.to_numpy(), read.day.to_numpy()) + wall[found] % DAY
    return Stamps(wall[codes], offsets)


def from_text(column: pd.Series, reading: Reading, within_day: np.ndarray | None = None) -> Stamps:
    """The times in a column of text, whose spelling is worked out from all its cells together."""
    if all(map(_PLAIN_ISO.fullmatch, spread_sample(column))):
        with suppress(pa.ArrowInvalid):  # some cell between the samples is spelt otherwise
            wall = arrow_text(column).cast(pa.timestamp("s")).to_numpy().view(np.int64)
            return Stamps(wall).later_by(within_day)
    codes, cells = distinct_text(column)
    date_parts, clock_parts, offset_parts = zip(*map(split_time, cells), strict=True)
    date_codes, dates = pd.factorize(np.array(date_parts, object))
    seconds = to_seconds(np.array(clock_parts), 1000)[codes]
    seconds = seconds if within_day is None else _add(seconds, within_day)
    days = {order: _read_days(dates, order, reading) for order in ORDERS}
    order = _date_order(days, dates, date_codes[codes], seconds, reading)
    offsets = np.array(offset_parts)
    wall = _add(days[order][date_codes[codes]], seconds)
    return Stamps(wall, offsets[codes] if (offsets != NONE).any() else None)


def _read_days(dates: np.ndarray, order: str, reading: Reading) -> np.ndarray:
    """The midnight of each of `dates` if they are in `order`, or NONE."""
    years, months, days = np.array([read_day(text, order) or (0, 0, 0) for text in dates]).T
    short = (months > 0) & (years < 100)
    if short.any():
        years[short] = _full_years(years[short], reading)
    return np.where(months > 0, _midnights(years, months, days), NONE)


def _midnights(years: np.ndarray, months: np.ndarray, days: np.ndarray) -> np.ndarray:
    firsts = ((years - 1970) * 12 + months - 1).astype("datetime64[M]")
    return (firsts.astype("datetime64[D]").view(np.int64) + days - 1) * DAY


def _full_years(short: np.ndarray, reading: Reading) -> np.ndarray:
    """Give two-digit years the centuries that keep them together: 50 to 20 are 1950 to 2020."""
    present = np.unique(short)
    last = present[np.diff(present, append=present[0] + 100).argmax()]  # the year before the longest silence
    latest = _LATEST_SHORT_YEAR
    if reading.expected and reading.expected.anchor is not None:
        latest = int(reading.expected.anchor.astype("datetime64[Y]").astype(int)) + 1970 + 50
    last_in_full = latest - (latest - last) % 100
    return last_in_full - (last - short) % 100


def _date_order(
    days: dict[str, np.ndarray], dates: np.ndarray, codes: np.ndarray, seconds: np.ndarray, reading: Reading
) -> str:
    """`days` holds the distinct `dates` read in each order, and `codes` each row's place among them."""
    differ = (days["dmy"] != days["mdy"]) | (days["dmy"] != days["ymd"])
    if not differ.any():
        return "dmy"
    swapped = days["dmy"] != days["mdy"]
    example = dates[np.argmax(swapped if swapped.any() else differ)]
    orders = [reading.options.date_order] if reading.options.date_order else _likeliest(days, codes, seconds, reading)
    if reading.hints.date_order in orders:
        orders = [str(reading.hints.date_order)]
    if len(orders) > 1 and "ymd" in orders and not re.fullmatch(r"\d\d-\d\d-\d\d", example):
        orders.remove("ymd")  # a short year is hardly ever put first, except between dashes
    if orders[:2] == ["dmy", "mdy"] and (not swapped.any() or re.match(r"\d+\.\d+\.", example)):
        orders.remove("mdy")
    if any((days[order] != days[orders[0]]).any() for order in orders):
        firsts = " or the ".join(_ORDER_WORDS[order] for order in orders)
        flags = " or ".join(f"--date-order {order}" for order in orders)
        raise UserError(f"Dates such as {example} may have the {firsts} first. Say which: {flags}.")
    if swapped.any() or orders[0] == "ymd":
        reading.note(f"Dates such as {example} have the {_ORDER_WORDS[orders[0]]} first.")
        reading.settle(date_order=orders[0])
    return orders[0]


def _likeliest(days: dict[str, np.ndarray], codes: np.ndarray, seconds: np.ndarray, reading: Reading) -> list[str]:
    """The orders that read the most dates and keep the rows in sequence, and of those the most evenly spaced."""
    failures = {order: int((midnights == NONE).sum()) for order, midnights in days.items()}
    changes = codes[np.flatnonzero(np.diff(codes, prepend=-1))]
    unread = {order: int((midnights[changes] == NONE).sum()) for order, midnights in days.items()}
    faults = {order: unread[order] + _reversals(days[order][changes]) for order in days}
    in_order = min(faults.values()) - min(unread.values()) <= _IN_ORDER * len(changes)
    score = faults if in_order else failures
    orders = [order for order in days if score[order] == min(score.values())]
    if len(orders) == 1:
        return orders
    misfit = {order: _misfit(_add(days[order][codes], seconds), reading) for order in orders}
    return [order for order in orders if misfit[order] <= _CLEARLY * min(misfit.values())]


def _reversals(times: np.ndarray) -> int:
    changes = np.diff(times[times != NONE])
    return int(min((changes > 0).sum(), (changes < 0).sum()))


def _misfit(times: np.ndarray, reading: Reading) -> float:
    """How many times longer or shorter the mean step is than the usual one, or than the run's."""
    steps = np.diff(np.unique(times[times != NONE]))
    if not len(steps):
        return 1.0
    ratio = steps.mean() / (reading.expected.schema.clock.seconds if reading.expected else np.median(steps))
    return float(max(ratio, 1 / ratio))


def from_numbers(numbers: np.ndarray, name: str, reading: Reading) -> Stamps | None:
    """Times written as 2024, as 20240131, as Unix time or as a spreadsheet's day count; None for other numbers."""
    present = np.isfinite(numbers)
    if not present.any():
        return None
    typical = float(np.median(numbers[present]))
    whole = present & (np.floor(numbers) == numbers) & (abs(numbers) < 1e14)
    if words(name) in (*YEAR_NAMES, "date", "ds", "period") and 1500 < typical < 2200:
        years = np.where(whole & (abs(numbers) < 10_000), numbers, 0).astype(np.int64)
        return Stamps(np.where(years > 0, _midnights(years, np.array(1), np.array(1)), NONE))
    sample = [f"{number:.0f}" for number in pd.unique(numbers[whole])[:50]]
    if sample and all(cell[:2] in ("18", "19", "20") and reads_as_date(cell) for cell in sample):
        return from_text(pd.Series(np.where(whole, numbers, np.nan)), reading)
    offsets = None
    if 10_000 < typical < 80_000:
        seconds = (numbers - _SPREADSHEET_1970) * DAY
        minutes = np.round(seconds / 60) * 60
        if (abs(seconds - minutes)[present] < 5).all():  # day counts are saved to few decimals
            seconds = minutes
        reading.note("Times are spreadsheet day counts.")
    elif ticks := next((ticks for ticks in TICKS.values() if 1e8 < typical / ticks < 1e10), None):
        seconds = numbers / ticks
        offsets = np.zeros(len(numbers), np.int64)
        reading.note("Times are Unix times, which count in UTC.")
    else:
        return None
    milliseconds = np.where(abs(seconds) < 2e11, np.round(1000 * seconds), NONE).astype(np.int64)
    return Stamps(to_seconds(milliseconds, 1000), offsets)
