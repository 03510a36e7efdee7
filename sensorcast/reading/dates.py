"""From dates and times as people write them to seconds since 1970."""

import re
from dataclasses import dataclass
from datetime import date
from functools import lru_cache

import numpy as np
import pandas as pd

from sensorcast.data.clock import DAY
from sensorcast.errors import UserError
from sensorcast.reading.numbers import distinct_text
from sensorcast.reading.reading import Reading

NONE = int(np.iinfo(np.int64).min)  # no time, or no offset; NumPy shows it as NaT

_ZONES = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "mez": 1, "mesz": 2}
_ZONES |= {"eet": 2, "eest": 3, "jst": 9, "aest": 10, "aedt": 11, "est": -5, "edt": -4, "cst": -6, "cdt": -5}
_ZONES |= {"mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_MONTHS = (
    "january januar janvier enero|february februar février febrero|march märz mrz mars marzo|april avril abril"
    "|may mai mayo|june juni juin junio|july juli juillet julio|august août agosto|september septembre septiembre"
    "|october oktober octobre octubre|november novembre noviembre|december dezember décembre diciembre"
)
_MONTH = {
    name[:length]: number
    for number, names in enumerate(_MONTHS.split("|"), 1)
    for name in names.split()
    for length in (3, 4, None)
}
_FILLER = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|of|de|at|m|[年月日년월일]")
_ISO = r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[ T][0-9]{2}:[0-9]{2}(?::[0-9]{2})?)?"
_OFFSET = rf"\s*({'|'.join(_ZONES)})?\s*(?:([+-])(\d\d?):?(\d\d)?)?(?!\w)"
_CLOCK = re.compile(
    r"(?:(?<=\d)t|(?<!\d))(\d\d?)(?::|(?=\s*[ap]m))(\d\d)?(?::(\d\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\.?)?" + _OFFSET
)
# Clocks without colons, to be given them: 20240131T0830, 2024013108, 2024-01-31T08 and 31.01.2024 08.30.
_BARE_CLOCK = re.compile(
    r"^(\d{8}[t ]?|\d{1,4}[-./]\d\d?[-./]\d{2,4}[t _])(\d\d)[.h-]?(\d\d)?[.-]?(\d\d)?(?=z?$|[+-]\d\d:?\d\d$)"
)


@dataclass(frozen=True)
class Stamps:
    """A time for each row, in seconds since 1970."""

    wall: np.ndarray  # as written, on the writer's clock; NONE where a row has no time
    offsets: np.ndarray | None = None  # seconds ahead of UTC, if the table says
    zone: str | None = None  # if the table names one

    def take(self, rows: np.ndarray) -> "Stamps":
        return Stamps(self.wall[rows], None if self.offsets is None else self.offsets[rows], self.zone)


def show(seconds: int) -> str:
    return str(np.datetime64(int(seconds), "s")).replace("T", " ").removesuffix(":00")


@lru_cache(maxsize=4096)
def _midnight(text: str, order: str) -> int:
    """The start of the day that `text` names. `order` matters only where the year is last and the month a number."""
    numbers = re.findall(r"\d+", text)
    names = [word for word in re.findall(r"[^\W\d_]+", text) if word in _MONTH or not _FILLER.fullmatch(word)]
    if len(numbers) == 1 and len(numbers[0]) in (6, 8) and text.isdecimal():
        numbers = [part for part in (text[:4], text[4:6], text[6:]) if part]
    if not numbers or re.fullmatch(r"[-+(].*|\d+[.,]\d+|.*\d[,;\t|]\d.*", text):
        return NONE
    year_first = len(numbers[0]) == 4
    written = numbers.pop(0 if year_first else -1)
    rest = [int(number) for number in numbers if len(number) <= 2]
    if len(rest) != len(numbers) or len(written) not in (2, 4):
        return NONE
    year = int(written) if len(written) == 4 else 1969 + (int(written) - 69) % 100
    try:
        if names == ["w"] and year_first and len(rest) == 1:
            day = date.fromisocalendar(year, rest[0], 1)
        elif len(names) == 1 and names[0] in _MONTH and len(rest) <= 1:
            day = date(year, _MONTH[names[0]], rest[0] if rest else 1)
        elif not names and len(rest) == 2:
            day = date(year, *(rest if year_first or order == "mdy" else rest[::-1]))
        elif not names and len(rest) == 1 and len(written) == 4:
            day = date(year, rest[0], 1)
        else:
            return NONE
    except ValueError:
        return NONE
    return (day - date(1970, 1, 1)).days * DAY


@lru_cache(maxsize=4096)
def _clock(parts: tuple[str | None, ...]) -> tuple[int, int]:
    """Seconds into the day and the offset from UTC, from the groups of `_CLOCK`."""
    hour, minute, second, half, zone, sign, offset_hours, offset_minutes = parts
    hours, minutes, seconds = int(hour or 0), int(minute or 0), round(float((second or "0").replace(",", ".")))
    if hours > 24 or minutes > 59 or seconds > 60:
        return NONE, NONE
    if half:
        hours = hours % 12 + 12 * (half == "p")
    offset = _ZONES[zone] * 3600 if zone else NONE
    if sign:
        offset = int(sign + "1") * (int(offset_hours or 0) * 3600 + int(offset_minutes or 0) * 60)
    return hours * 3600 + minutes * 60 + seconds, offset


def time_of_day(text: str) -> tuple[int, int]:
    """Seconds into the day and the offset from UTC, if `text` is a time with no date."""
    match = _CLOCK.fullmatch(text.strip().lower())
    return _clock(match.groups()) if match else (NONE, NONE)


def _parse(text: str) -> tuple[int, int, int]:
    """A cell read day first, read month first, and its offset from UTC."""
    if len(text) > 60:
        return NONE, NONE, NONE
    text = _BARE_CLOCK.sub(
        lambda bare: f"{bare[1].rstrip('t _')} {bare[2]}:{bare[3] or '00'}:{bare[4] or '00'}", text.lower()
    )
    seconds, offset = 0, NONE
    if match := _CLOCK.search(text):
        seconds, offset = _clock(match.groups())
        text = f"{text[: match.start()]} {text[match.end() :]}".strip(" ,")
    dmy, mdy = (_midnight(text, order) for order in ("dmy", "mdy"))
    return (
        (NONE if NONE in (dmy, seconds) else dmy + seconds),
        (NONE if NONE in (mdy, seconds) else mdy + seconds),
        offset,
    )


def is_date(text: str) -> bool:
    """Whether a cell is plainly a date. Bare digits are not: they are more often a reading or an id."""
    text = text.strip()
    return not text.isdecimal() and max(_parse(text)[:2]) != NONE


def from_text(column: pd.Series, reading: Reading, within_day: np.ndarray | int = 0) -> Stamps:
    """`within_day` adds each row's seconds, where another column holds them."""
    codes, cells = distinct_text(column)
    parsed = np.full((len(cells), 3), NONE)
    iso = cells.str.fullmatch(_ISO).to_numpy(bool)
    quick = pd.to_datetime(cells[iso], format="ISO8601", errors="coerce")
    parsed[iso, :2] = quick.to_numpy().astype("datetime64[s]").view(np.int64)[:, None]
    rest = parsed[:, 0] == NONE
    parsed[rest] = np.fromiter(map(_parse, cells[rest]), dtype=(np.int64, 3), count=rest.sum())

    def rows(side: int) -> np.ndarray:
        days = parsed[codes, side]
        return np.where((days == NONE) | (within_day == NONE), NONE, days + within_day)

    wall = rows(0)
    differ = parsed[:, 0] != parsed[:, 1]
    if differ.any():
        readings = {"dmy": wall, "mdy": rows(1)}
        order = _date_order(readings, cells[differ].iloc[0], reading)
        reading.settle(date_order=order)
        reading.notes.append(
            f"Dates such as {cells[differ].iloc[0]} have the {'day' if order == 'dmy' else 'month'} first."
        )
        wall = readings[order]
    offsets = parsed[codes, 2]
    return Stamps(wall, offsets if (offsets != NONE).any() else None)


def _date_order(readings: dict[str, np.ndarray], example: str, reading: Reading) -> str:
    if reading.options.date_order:
        return reading.options.date_order
    failures = {order: int((wall == NONE).sum()) for order, wall in readings.items()}
    if failures["dmy"] != failures["mdy"]:
        return min(failures, key=failures.__getitem__)
    # Both are possible. The wrong one scatters the rows over a far longer grid, or changes a step that is known.
    misfit = {order: _misfit(np.unique(wall[wall != NONE]), reading) for order, wall in readings.items()}
    if max(misfit.values()) > 3 * min(misfit.values()):
        return min(misfit, key=misfit.__getitem__)
    if re.match(r"\d+\.\d+\.", example) and not reading.hints.date_order:
        return "dmy"
    if reading.hints.date_order:
        return reading.hints.date_order
    raise UserError(
        f"Dates such as {example} may have the day or the month first. Say which: --date-order dmy or --date-order mdy."
    )


def _misfit(times: np.ndarray, reading: Reading) -> float:
    """How many times longer or shorter the mean step is than the usual one."""
    if len(times) < 2:
        return 1.0
    steps = np.diff(times)
    ratio = steps.mean() / (reading.known.clock.seconds if reading.known else np.median(steps))
    return float(max(ratio, 1 / ratio))


def from_typed(column: pd.Series | pd.Index) -> Stamps:
    index = column if isinstance(column, pd.DatetimeIndex) else pd.DatetimeIndex(column)
    instants = _whole_seconds(index)
    if index.tz is None:
        return Stamps(instants)
    wall = _whole_seconds(index.tz_localize(None))
    return Stamps(wall, wall - instants, getattr(index.tz, "key", None) or getattr(index.tz, "zone", None))


def _whole_seconds(index: pd.DatetimeIndex) -> np.ndarray:
    return (index.to_numpy("datetime64[ms]") + np.timedelta64(500, "ms")).astype("datetime64[s]").view(np.int64)


def from_numbers(numbers: np.ndarray, reading: Reading) -> Stamps | None:
    """Times written as 20240131, as Unix time or as a spreadsheet's day count; None if they are none of these."""
    present = np.isfinite(numbers)
    if not present.any():
        return None
    typical = float(np.median(numbers[present]))
    digits = pd.Series(numbers).where(present & (numbers % 1 == 0) & (abs(numbers) < 1e14)).astype("Int64")
    sample = digits.dropna().drop_duplicates()[:50].astype(str)
    if len(sample) and all(cell[:2] in ("19", "20") and _parse(cell)[0] != NONE for cell in sample):
        return from_text(digits, reading)
    offsets = None
    if 10_000 < typical < 80_000:
        seconds = (numbers - 25_569) * DAY
        minutes = np.round(seconds / 60) * 60
        seconds = np.where(abs(seconds - minutes) < 5, minutes, seconds)  # day counts are saved to few decimals
        reading.notes.append("Times are spreadsheet day counts.")
    elif unit := next((unit for unit in (1, 1e3, 1e6, 1e9) if 1e8 < typical / unit < 1e10), None):
        seconds, offsets = numbers / unit, np.zeros(len(numbers), np.int64)
        reading.notes.append("Times are Unix times, which count in UTC.")
    else:
        return None
    return Stamps(np.where(abs(seconds) < 2e11, np.round(seconds), NONE).astype(np.int64), offsets)
