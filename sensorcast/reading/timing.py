"""Finding the time of each row: in an index, in one column or several, or by counting from --start."""

import re

import numpy as np
import pandas as pd

from sensorcast.data.clock import DAY, Clock
from sensorcast.errors import UserError
from sensorcast.reading.dates import NONE, Stamps, from_numbers, from_text, from_typed, is_date, time_of_day
from sensorcast.reading.grid import Ruler
from sensorcast.reading.header import NUMBER, kind
from sensorcast.reading.names import count, listing, name_key, suggests_time, words
from sensorcast.reading.numbers import Spellings, distinct_text
from sensorcast.reading.reading import Cells, Reading
from sensorcast.reading.steps import month_ends, parse_freq
from sensorcast.reading.zones import to_instants, zone_name

_PARTS = ("year", "month", "day", "hour", "minute")
_HOUR = ("hour", "hr", "hh", "hour ending", "hour of day", "stunde")
_TOTAL = re.compile(r"\W*((grand |sub)?totals?|sum|summe|gesamt|average|mean|合计)\b.{0,20}", re.IGNORECASE)
_FOOTER_ROWS = 20


def find_times(cells: Cells, reading: Reading) -> tuple[Cells, Stamps, list[int]]:
    """The rows that have a time, their times, and the columns that those came from."""
    index, chosen = cells.frame.index, reading.options.time_column
    stamps: Stamps | None
    if isinstance(index, pd.DatetimeIndex) and (not chosen or name_key(chosen) == name_key(index.name)):
        stamps, used = from_typed(index), []
    else:
        used = reading.columns("time_column", cells) or _time_columns(cells, reading)
        stamps = _read_columns(cells, used, reading) if used else None
        if stamps is None and chosen:
            raise UserError(f"{chosen!r} holds no dates. Correct --time-column, or give --start and --freq instead.")
    if stamps is None:
        cells = _without_total(cells, reading)
        return cells, _count_from_start(len(cells.frame), reading), []
    if reading.options.start:
        raise UserError("The table has times of its own. Leave out --start.")
    if used:
        reading.notes.append(f"Times are in {listing([cells.names[at] or 'the unnamed column' for at in used])}.")
    timed = stamps.wall != NONE
    if not timed.all():
        _check_untimed(cells, timed, used, reading)
        cells, stamps = Cells(cells.frame[timed], cells.names, cells.delimiter, cells.decimal), stamps.take(timed)
    if stamps.offsets is not None and (stamps.offsets == NONE).any():
        cell = cells.column(used[-1]).iloc[int(np.argmax(stamps.offsets == NONE))]
        raise UserError(f"The time {cell} has no offset from UTC, but others do. Write them all in one way.")
    return cells, stamps, used


def _sample(column: pd.Series) -> list[str]:
    cells = column.iloc[:: max(1, len(column) // 24)].dropna().tolist()
    return [str(cell) for cell in cells]


def _mostly(found: list[bool]) -> bool:
    return any(found) and 2 * sum(found) >= len(found)


def _time_columns(cells: Cells, reading: Reading) -> list[int]:
    untyped = [at for at, each in enumerate(cells.kinds) if each in "OUSMm"]
    samples = {at: _sample(cells.column(at)) for at in untyped}
    dates = [at for at in untyped if _mostly([is_date(cell) for cell in samples[at]])]
    if len(dates) > 1:  # a date of export or of installation varies less than the time of a reading
        dates.sort(key=lambda at: (-cells.column(at).nunique(), not suggests_time(cells.names[at])))
    if not dates:
        parts = [cells.keys.index(part) if part in cells.keys else -1 for part in _PARTS] + [-1]
        if parts.index(-1) >= 2:
            return parts[: parts.index(-1)]
        if reading.options.start:
            return []
        named = [at for at, name in enumerate(cells.names) if suggests_time(name)]
        if cells.names[:1] in ([""], ["0"]) and (_floats(cells.column(0)[:1]) > 1e8).all():
            named.append(0)  # too large for a row number
        scratch = Reading(reading.options, reading.known)
        dates = [at for at in named if from_numbers(_floats(cells.column(at)[:1000]), scratch)]
        if not dates:
            return []
    clocks = [at for at in untyped if _mostly([_within_day(cell)[0] != NONE for cell in samples[at]])]
    clocks = clocks or [at for at, key in enumerate(cells.keys) if key in _HOUR]
    sample = samples.get(dates[0], [])
    if clocks and all(":" not in cell or "00:00:00" in cell for cell in sample):
        column = cells.column(dates[0])
        within_days = not column.is_unique or (reading.known and reading.known.clock.seconds < DAY)
        if (within_days or suggests_time(cells.names[clocks[0]])) and not _has_times_of_day(column):
            return [dates[0], clocks[0]]
    return dates[:1]


def _has_times_of_day(column: pd.Series) -> bool:
    return bool(distinct_text(column[:1000])[1].str.contains(r"[1-9][0-9]?:[0-9]|:[0-9]?[1-9]").any())


def _within_day(cell: str) -> tuple[int, int]:
    return time_of_day(cell.removeprefix("0 days"))  # as pandas writes a Timedelta


def _floats(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "fiu":
        return column.to_numpy(float, na_value=np.nan)
    codes, text = distinct_text(column)
    spellings = Spellings.of(text)
    return spellings.values(spellings.proven_mark() or ".")[codes]


def _read_columns(cells: Cells, used: list[int], reading: Reading) -> Stamps | None:
    columns = [cells.column(at) for at in used]
    first = columns[0]
    if len(used) > 2 or (len(used) == 2 and words(cells.names[used[0]]) == "year"):
        parts = {"day": 1} | {part: _floats(column) for part, column in zip(_PARTS, columns, strict=False)}
        return from_typed(pd.to_datetime(pd.DataFrame(parts), errors="coerce"))
    if isinstance(first.dtype, pd.PeriodDtype):
        first = first.dt.to_timestamp()
    seconds, offsets = _seconds_into_day(columns[1]) if len(used) == 2 else (np.zeros(len(first), np.int64), None)
    if first.dtype.kind in "OUS" and any(is_date(cell) for cell in _sample(first)):
        stamps = from_text(first, reading, seconds)
    elif days := from_typed(first) if first.dtype.kind == "M" else from_numbers(_floats(first), reading):
        stamps = Stamps(
            np.where((days.wall == NONE) | (seconds == NONE), NONE, days.wall + seconds), days.offsets, days.zone
        )
    else:
        return None
    return stamps if offsets is None else Stamps(stamps.wall, offsets)


def _seconds_into_day(column: pd.Series) -> tuple[np.ndarray, np.ndarray | None]:
    """From times of day or from hours, with the offsets from UTC if there are any."""
    codes, text = distinct_text(column)
    hours = [re.fullmatch(r"(\d\d?)(\.0)?", cell) for cell in text]
    parsed = [
        (int(hour[1]) * 3600, NONE) if hour else _within_day(cell) for hour, cell in zip(hours, text, strict=True)
    ]
    seconds, offsets = np.array(parsed, np.int64)[codes].T
    return seconds, offsets if (offsets != NONE).any() else None


def _row_text(cells: Cells, row: int) -> list[str]:
    return [str(cell).strip() for cell in cells.frame.iloc[row].dropna().tolist() if str(cell).strip()]


def _check_untimed(cells: Cells, timed: np.ndarray, used: list[int], reading: Reading) -> None:
    """A row with no time may be blank, a comment, the header again or a footer. Readings must not get lost."""
    footer = max(len(timed) - int(np.argmax(timed[::-1])), len(timed) - _FOOTER_ROWS) if timed.any() else len(timed)
    untimed = np.flatnonzero(~timed)
    skipped = []
    for row in untimed[cells.frame.iloc[untimed].notna().any(axis=1).to_numpy()]:
        text = _row_text(cells, row)
        written = " ".join(str(cell) for cell in cells.frame.iloc[row, used].dropna()).strip()
        attempt = is_date(written) or written[:1].isdecimal()
        harmless = NUMBER not in map(kind, text) or text == [name for name in cells.names if name]
        if not harmless and not any(map(_TOTAL.fullmatch, text[:3])) and (attempt or row < footer):
            problem = f"has {written!r} for its time, which is not one" if written else "has values but no time"
            order = " If day and month are swapped, set --date-order." if is_date(written) else ""
            raise UserError(f"Row {row + 1:,} of the data {problem}. Correct or remove the row.{order}")
        if text:
            skipped.append(" ".join(text)[:40])
    if not timed.any():
        raise UserError("No row of the table has a time. Name the column of times with --time-column.")
    if skipped:
        reading.notes.append(f"Skipped {count(len(skipped), 'row')} with no time: {listing(skipped, 3)}.")


def _without_total(cells: Cells, reading: Reading) -> Cells:
    if len(cells.frame) < 2 or not any(map(_TOTAL.fullmatch, _row_text(cells, -1)[:3])):
        return cells
    reading.notes.append("Skipped the last row, which holds totals.")
    return Cells(cells.frame[:-1], cells.names, cells.delimiter, cells.decimal)


def _count_from_start(rows: int, reading: Reading) -> Stamps:
    options, known = reading.options, reading.known
    if not options.start or not (options.freq or known):
        flags = "--start '2024-01-31 08:00'" + ("" if known else " --freq h")
        raise UserError(
            "Found no column of times. Name it with --time-column, "
            f"or if there is none, say when the rows were taken, as in {flags}."
        )
    start = from_text(pd.Series([str(options.start)]), reading)
    if start.wall[0] == NONE:
        raise UserError(f"Cannot read --start {options.start} as a time. Write it like '2024-01-31 08:00'.")
    clock = known.clock if known and not options.freq else Clock(parse_freq(str(options.freq)))
    if clock.freq == "MS" and month_ends(start.wall // DAY).all():
        clock = Clock("ME")
    ruler = Ruler.through(clock, start.wall)
    if ruler.astray(start.wall).any():
        raise UserError(f"--start {options.start} is not on a step of --freq {clock.freq}. Correct one of them.")
    wall = ruler.time(ruler.number(start.wall) + np.arange(rows))
    zone = zone_name(options.timezone) if options.timezone else known and known.clock.zone
    if start.offsets is None and zone and clock.seconds < DAY:  # rows go on in real time when the clocks change
        return Stamps(wall, np.repeat(start.wall - to_instants(start.wall, zone), rows))
    return Stamps(wall, None if start.offsets is None else np.repeat(start.offsets, rows))
