"""One date or time of day, as people write it.

`pandas.to_datetime` reads a column whose format is given. Left to guess, it decides day and month cell by cell, and
knows neither 24:00, 2024-W05, CET nor März, so the guessing is done here.
"""

import re
from datetime import date
from functools import lru_cache

import numpy as np

from sensorcast.data.clock import HOUR

NONE = int(np.iinfo(np.int64).min)  # no time, or no offset; NumPy shows it as NaT
ORDERS = ("dmy", "mdy", "ymd")
Day = tuple[int, int, int]  # year, month and day. A year under 100 was written with two digits

_LONGEST_CELL = 60
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "mez": 1, "mesz": 2}
_ZONES |= {"eet": 2, "eest": 3, "jst": 9, "aest": 10, "aedt": 11, "est": -5, "edt": -4, "cst": -6, "cdt": -5}
_ZONES |= {"mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_MONTH_NAMES = (
    "january januar janvier enero|february februar février febrero|march märz mrz mars marzo|april avril abril"
    "|may mai mayo|june juni juin junio|july juli juillet julio|august août agosto|september septembre septiembre"
    "|october oktober octobre octubre|november novembre noviembre|december dezember décembre diciembre"
)
MONTHS = {
    name[:length]: number
    for number, names in enumerate(_MONTH_NAMES.split("|"), 1)
    for name in names.split()
    for length in (3, 4, None)
}
_FILLER = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|of|de|at|m|[年月日년월일]")
_NO_DATE = re.compile(r"[-+(].*|\d+[.,]\d+|.*\d[,;\t|]\d.*")  # a number, or several cells
_OFFSET = rf"\s*({'|'.join(_ZONES)})?\s*(?:([+-])(\d\d?):?(\d\d)?)?(?!\w)"
_CLOCK = re.compile(
    r"(?:(?<=\d)t|(?<!\d))(\d\d?)(?::|(?=\s*[ap]m))(\d\d)?(?::(\d\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\.?)?" + _OFFSET
)
# Clocks without colons: 20240131T0830, 2024013108, 2024-01-31T08 and 31.01.2024 08.30.
_BARE_CLOCK = re.compile(
    r"^(\d{8}[t ]?|\d{1,4}[-./]\d\d?[-./]\d{2,4}[t _])(\d\d)[.h-]?(\d\d)?[.-]?(\d\d)?(?=z?$|[+-]\d\d:?\d\d$)"
)


@lru_cache(maxsize=4096)
def read_day(text: str, order: str) -> Day | None:
    """The day that the lower-case `text` names, if any. `order` settles only what the text leaves open."""
    numbers = re.findall(r"\d+", text)
    names = [word for word in re.findall(r"[^\W\d_]+", text) if word in MONTHS or not _FILLER.fullmatch(word)]
    if text.isdecimal() and len(text) in (6, 8):
        numbers = [part for part in (text[:4], text[4:6], text[6:]) if part]
    if not numbers or _NO_DATE.fullmatch(text):
        return None
    could_start_with_year = len(numbers) + len(names) == 3 and len(numbers[-1]) < 4
    year_first = len(numbers[0]) == 4 or (order == "ymd" and could_start_with_year)
    written_year = numbers.pop(0 if year_first else -1)
    if len(written_year) not in (2, 4) or any(len(number) > 2 for number in numbers):
        return None
    year = int(written_year)
    rest = [int(number) for number in numbers]
    try:
        if names == ["w"] and len(written_year) == 4 and len(rest) == 1:
            return date.fromisocalendar(year, rest[0], 1).timetuple()[:3]
        if names == ["q"] and len(written_year) == 4 and len(rest) == 1:
            month, day = 3 * rest[0] - 2, 1
        elif len(names) == 1 and names[0] in MONTHS and len(rest) <= 1:
            month, day = MONTHS[names[0]], (rest[0] if rest else 1)
        elif not names and len(rest) == 2 and (year_first or order != "ymd"):
            month, day = rest if year_first or order == "mdy" else reversed(rest)
        elif not names and len(rest) == 1 and len(written_year) == 4:
            month, day = rest[0], 1
        else:
            return None
        date(year if len(written_year) == 4 else 2000 + year, month, day)
    except ValueError:
        return None
    return year, month, day


@lru_cache(maxsize=4096)
def _clock(parts: tuple[str | None, ...]) -> tuple[int, int]:
    """Milliseconds into the day and the offset from UTC, from the groups of `_CLOCK`."""
    hour, minute, second, half, zone, sign, offset_hours, offset_minutes = parts
    hours = int(hour or 0)
    minutes = int(minute or 0)
    seconds = float((second or "0").replace(",", "."))
    if hours > 24 or minutes > 59 or seconds >= 61:
        return NONE, NONE
    if half:
        hours = hours % 12 + (12 if half == "p" else 0)
    offset = _ZONES[zone] * HOUR if zone else NONE
    if sign:
        size = int(offset_hours or 0) * HOUR + int(offset_minutes or 0) * 60
        offset = size if sign == "+" else -size
    return round(1000 * (hours * HOUR + minutes * 60 + seconds)), offset


def time_of_day(text: str) -> tuple[int, int]:
    """Milliseconds into the day and the offset from UTC, if `text` is a time with no date."""
    match = _CLOCK.fullmatch(text.removeprefix("0 days").strip().lower())  # pandas writes a Timedelta with its days
    return _clock(match.groups()) if match else (NONE, NONE)


def split_time(text: str) -> tuple[str, int, int]:
    """A cell's date in lower case, its milliseconds into the day, and its offset from UTC."""
    if len(text) > _LONGEST_CELL:
        return "", NONE, NONE
    text = _BARE_CLOCK.sub(_with_colons, text.lower())
    match = _CLOCK.search(text)
    if not match:
        return text, 0, NONE
    return f"{text[: match.start()]} {text[match.end() :]}".strip(" ,"), *_clock(match.groups())


def _with_colons(bare: re.Match[str]) -> str:
    return f"{bare[1].rstrip('t _')} {bare[2]}:{bare[3] or '00'}:{bare[4] or '00'}"


def reads_as_date(text: str) -> bool:
    day, within_day, _ = split_time(text)
    return within_day != NONE and any(read_day(day, order) for order in ORDERS)


def is_date(text: str) -> bool:
    """Whether a cell is plainly a date. Bare digits are not: they are more often a reading or an id."""
    text = text.strip()
    return not text.isdecimal() and reads_as_date(text)
