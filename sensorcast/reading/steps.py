"""The step between rows: as the user names it, as the times show it, and in words."""

import re

import numpy as np

from sensorcast.data.clock import DAY
from sensorcast.errors import UserError
from sensorcast.reading.names import count

MONTHLY = ("MS", "ME")
JITTER = 5  # seconds by which any logger's clock may stray

_UNITS = {
    "s sec second": 1,
    "t m min minute": 60,
    "h hr hour hourly": 3600,
    "d day daily": DAY,
    "w week weekly": 7 * DAY,
}
_SECONDS = {name: seconds for names, seconds in _UNITS.items() for name in names.split()}
_CALENDAR = {"b": "B", "ms": "MS", "me": "ME", "month": "MS", "monthly": "MS"}
_RANGE = "Steps run from a minute to a month."


def fixed(seconds: int) -> str:
    """The pandas frequency of a step of constant length."""
    size, unit = next(pair for pair in ((DAY, "D"), (3600, "h"), (60, "min"), (1, "s")) if seconds % pair[0] == 0)
    return f"{seconds // size if seconds > size else ''}{unit}"


def describe(freq: str, seconds: int) -> str:
    if freq in ("B", *MONTHLY):
        return "1 business day" if freq == "B" else "1 month"
    units = ((7 * DAY, "week"), (DAY, "day"), (3600, "hour"), (60, "minute"), (1, "second"))
    return next(count(seconds // size, unit) for size, unit in units if seconds % size == 0)


def parse_freq(text: str) -> str:
    """Takes pandas' old and new names for a frequency, and plain words."""
    match = re.fullmatch(r"(\d{0,9})\s*([A-Za-z]+)(?:-[A-Za-z]{3})?", text.strip())
    number, unit = (int(match[1] or 1), "month" if match[2] == "M" else match[2].lower()) if match else (0, "")
    unit = unit.removesuffix("s") if len(unit) > 2 else unit
    if number == 1 and unit in _CALENDAR:
        return _CALENDAR[unit]
    if 60 <= number * _SECONDS.get(unit, 0) <= 31 * DAY:
        return fixed(number * _SECONDS[unit])
    raise UserError(f"Cannot use --freq {text}. {_RANGE} Write one like 5min, h, D, B, W, MS or ME.")


def commonest(numbers: np.ndarray) -> int:
    values, counts = np.unique(numbers, return_counts=True)
    return int(values[counts.argmax()])


def month_ends(days: np.ndarray) -> np.ndarray:
    """Which days are the last of their month, or could be its last business day."""
    return _day_of_month(days + 4) < 4


def _day_of_month(days: np.ndarray) -> np.ndarray:
    dates = days.astype("datetime64[D]")
    return (dates - dates.astype("datetime64[M]")).astype(np.int64)


def usual_step(times: np.ndarray) -> int:
    """Seconds in the shortest step that is common between distinct, sorted times. Longer ones are gaps."""
    steps = np.diff(times)
    if (steps > JITTER).any() and np.ptp(times[: np.argmax(steps > JITTER) + 1]) <= 2 * JITTER:
        steps = steps[steps > JITTER]  # sensors that report a moment apart
    if (steps == steps[0]).all() and steps[0] < 22 * 3600:
        return int(steps[0])
    unit = np.select([steps >= 22 * 3600, steps >= 60 - 2 * JITTER], [DAY, 60], 1)
    values, counts = np.unique(np.round(steps / unit) * unit, return_counts=True)
    return int(values[np.argmax(counts >= counts.max() / 4)])


def infer_freq(times: np.ndarray) -> str:
    """From distinct, sorted wall-clock times."""
    if len(times) < 2:
        raise UserError("The table has only one time, so it shows no step. Give it more rows.")
    step = usual_step(times)
    if not 60 <= step <= 31 * DAY:
        raise UserError(f"The rows are {describe('', step)} apart. {_RANGE} Resample the table to such a step.")
    days = times // DAY
    if step >= 28 * DAY:
        if month_ends(days).all():
            return "ME"
        if np.ptp(_day_of_month(days)) == 0 or (np.diff(days) % (step // DAY)).any():
            return "MS"
    # Two weekends without a row are no accident.
    if step == DAY and days[-1] - days[0] >= 14 and np.is_busday(days.astype("datetime64[D]")).all():
        return "B"
    return fixed(step)
