"""Time zones: which one a table keeps, and the instants that its local times stand for."""

import re
from collections.abc import Iterator
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from sensorcast.data.clock import HOUR
from sensorcast.errors import UserError, unknown
from sensorcast.reading.columns import commonest
from sensorcast.reading.context import Reading
from sensorcast.reading.dates import NONE
from sensorcast.reading.stamps import Stamps, show

_EARLIEST, _LATEST = np.array(["1000", "9000"], "datetime64[s]").view(np.int64)

# Many zones share their changes of clock, so the best known stand for the rest.
_LIKELY = (
    "Europe/Berlin Europe/London Europe/Athens America/New_York America/Chicago America/Denver America/Los_Angeles "
    "America/Anchorage America/Halifax America/Sao_Paulo America/Santiago Australia/Sydney Australia/Adelaide "
    "Pacific/Auckland"
)


def zone_name(text: str) -> str:
    """The user's --timezone, spelt as pandas takes it."""
    text = text.strip()
    if match := re.fullmatch(r"(?:UTC|GMT)?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?", text, re.IGNORECASE):
        size = int(match[2]) * HOUR + int(match[3] or 0) * 60
        return _fixed_zone(size if match[1] == "+" else -size)
    try:
        return ZoneInfo(text).key
    except (KeyError, ValueError, OSError):
        names = {name.lower(): name for name in sorted(available_timezones())}
    if text.lower() in names:
        return names[text.lower()]
    cities = [name for key, name in names.items() if key.endswith("/" + text.lower())]
    raise unknown("time zone", text, cities or ["UTC", *_LIKELY.split()])


def _fixed_zone(offset: int) -> str:
    hours, minutes = divmod(abs(offset) // 60, 60)
    return f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}" if offset else "UTC"


def _index(seconds: np.ndarray) -> pd.DatetimeIndex:
    # Zones have no rules at the ends of the calendar, where databases put their "never".
    for time in (seconds.min(), seconds.max()):
        if not _EARLIEST < time < _LATEST:
            raise UserError(f"The time {show(time)} lies far outside any record. Correct or remove it.")
    return pd.DatetimeIndex(seconds.astype("datetime64[s]"))


def to_wall(instants: np.ndarray, zone: str) -> np.ndarray:
    return _index(instants).tz_localize("UTC").tz_convert(zone).tz_localize(None).as_unit("s").asi8


def to_instants(wall: np.ndarray, zone: str, earlier: bool = True, skipped: str = "shift_forward") -> np.ndarray:
    """`earlier` picks the pass through an hour that the clocks repeat."""
    return _index(wall).tz_localize(zone, ambiguous=np.full(len(wall), earlier), nonexistent=skipped).as_unit("s").asi8


def own_zone(stamps: Stamps, reading: Reading) -> str | None:
    """The zone that a table's offsets imply."""
    if stamps.offsets is None or stamps.zone:
        return stamps.zone
    if not np.ptp(stamps.offsets):
        return _fixed_zone(int(stamps.offsets[0]))
    instants, first = np.unique(stamps.wall - stamps.offsets, return_index=True)
    wall = stamps.wall[first]
    changes = np.flatnonzero(np.diff(stamps.offsets[first]))[:8]
    probes = np.concatenate([changes, changes + 1])
    for zone in _candidates():
        if all(np.array_equal(to_wall(instants[rows], zone), wall[rows]) for rows in (probes, slice(None))):
            reading.note(f"The offsets from UTC change as in {zone}. If that is wrong, give --timezone.")
            return zone
    zone = _fixed_zone(commonest(stamps.offsets))
    reading.note(f"The offsets from UTC follow no time zone, so all times were brought to {zone}.")
    return zone


def _candidates() -> Iterator[str]:
    yield from _LIKELY.split()
    yield from sorted(name for name in available_timezones() if "/" in name)


def localise(wall: np.ndarray, zone: str, series: np.ndarray | None) -> np.ndarray:
    """Instants for rows of local times. In a repeated hour, each series' rows are taken in the table's order."""
    early, late = (to_instants(wall, zone, earlier, "NaT") for earlier in (True, False))
    if (early == NONE).any():
        raise UserError(
            f"The time {show(wall[early == NONE][0])} never came in {zone}, whose clocks skipped that hour. "
            "If the table's clock does not change in summer, give its offset, such as --timezone +01:00."
        )
    rows = np.flatnonzero(early != late)
    if not len(rows):
        return early
    if wall[0] > wall[-1] and np.mean(np.diff(wall) <= 0) > 0.9:
        rows = rows[::-1]
    passes = pd.DataFrame({"wall": wall[rows], "series": 0 if series is None else series[rows]})
    again = rows[passes.duplicated().to_numpy()]
    instants = early.copy()
    instants[again] = late[again]
    return instants
