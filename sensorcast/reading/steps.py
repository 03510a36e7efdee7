"""The step between rows, as a pandas frequency: from what the user calls it, and into words."""

import re

import numpy as np

from sensorcast.data.clock import DAY, HOUR
from sensorcast.errors import UserError
from sensorcast.reading.columns import commonest
from sensorcast.reading.names import count

WEEK = 7 * DAY
MONTH = 2_629_746  # seconds, on average
LONGEST_STEP = 366 * DAY
STEP_RANGE = "Steps run from a second to a year."

_UNITS = {
    "s sec second": 1,
    "t m min minute": 60,
    "h hr hour hourly": HOUR,
    "d day daily": DAY,
    "w week weekly": WEEK,
}
_SECONDS = {name: seconds for names, seconds in _UNITS.items() for name in names.split()}
_CALENDAR = {"ms month monthly": (1, "S"), "qs quarter quarterly": (3, "S"), "ys as year yearly annual": (12, "S")}
_CALENDAR |= {"me": (1, "E"), "qe q": (3, "E"), "ye y a": (12, "E")}
_MONTHS = {name: step for names, step in _CALENDAR.items() for name in names.split()}
_MONTH_CODES = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_BY_MONTHS = re.compile(r"(\d*)([MQY])([SE])(-[A-Z]{3})?")


def fixed_freq(seconds: int) -> str:
    """The frequency of a step that is always `seconds` long."""
    size, unit = next(pair for pair in ((DAY, "D"), (HOUR, "h"), (60, "min"), (1, "s")) if seconds % pair[0] == 0)
    return f"{seconds // size if seconds > size else ''}{unit}"


def months_in(freq: str) -> int:
    """The months in a step of `freq`, or 0 if it is not counted in months."""
    match = _BY_MONTHS.fullmatch(freq)
    return int(match[1] or 1) * {"M": 1, "Q": 3, "Y": 12}[match[2]] if match else 0


def dated_by_end(freq: str) -> bool:
    match = _BY_MONTHS.fullmatch(freq)
    return match is not None and match[3] == "E"


def monthly_freq(months: int, side: str) -> str:
    """The frequency of a step of `months`, dated by its start ("S") or its end ("E")."""
    return {1: "M", 3: "Q", 12: "Y"}.get(months, f"{months}M") + side


def anchored(freq: str, times: np.ndarray) -> str:
    """`freq`, told on which side of which month the `times` fall. A year that ends in June is YE-JUN."""
    months = months_in(freq)
    if not months:
        return freq
    side = "E" if dated_by_end(freq) or month_ends(times).all() else "S"
    first = commonest(month_numbers(times) % months)
    is_usual = first == (months - 1 if side == "E" else 0)
    return monthly_freq(months, side) + ("" if is_usual or months not in (3, 12) else f"-{_MONTH_CODES[first]}")


def step_in_words(freq: str, seconds: int) -> str:
    """Such as "15 minutes", for a step of `freq` that lasts `seconds`."""
    if freq == "B":
        return "1 business day"
    if months := months_in(freq):
        return {3: "1 quarter", 12: "1 year"}.get(months, count(months, "month"))
    units = ((WEEK, "week"), (DAY, "day"), (HOUR, "hour"), (60, "minute"), (1, "second"))
    return next(count(seconds // size, unit) for size, unit in units if seconds % size == 0)


def parse_freq(text: str) -> str:
    """The frequency that `text` names, by pandas' old or new names or in plain words."""
    match = re.fullmatch(r"(\d{0,9})\s*([A-Za-z]+)(?:-[A-Za-z]{3})?", text.strip())
    if match:
        number = int(match[1] or 1)
        unit = "me" if match[2] == "M" else match[2].lower()
        unit = unit.removesuffix("s") if len(unit) > 2 else unit
        if (number, unit) == (1, "b"):
            return "B"
        if unit in _MONTHS and 1 <= number * _MONTHS[unit][0] <= 12 and text.strip() != f"{number}ms":
            side = "S" if match[2] == "M" else _MONTHS[unit][1]  # the times show whether M means the ends
            return monthly_freq(number * _MONTHS[unit][0], side)
        if 1 <= number * _SECONDS.get(unit, 0) <= LONGEST_STEP:
            return fixed_freq(number * _SECONDS[unit])
    raise UserError(f"Cannot use --freq {text}. {STEP_RANGE} Write one like 15s, 5min, h, D, B, W, MS, QS or YS.")


def days_into_month(times: np.ndarray) -> np.ndarray:
    dates = (times // DAY).astype("datetime64[D]")
    return (dates - dates.astype("datetime64[M]")).astype(np.int64)


def month_ends(times: np.ndarray) -> np.ndarray:
    """Which `times` are on the last day of their month, or could be on its last business day."""
    return days_into_month(times + 4 * DAY) < 4


def month_numbers(times: np.ndarray) -> np.ndarray:
    """Months since 1970. Times that fall on both sides of the turn of the month all count for the month that starts."""
    days = days_into_month(times)
    early = days_into_month(times + 8 * DAY) < 8
    straddling = early.any() and not early.all() and (early | (days < 8)).all()
    shifted = times + 8 * DAY if straddling else times
    return shifted.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
