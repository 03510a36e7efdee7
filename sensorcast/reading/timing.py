"""Finding the time of each row: in an index, in one column or several, or by counting from --start."""

import re

import numpy as np
import pandas as pd

from sensorcast.data.clock import DAY, HOUR, Clock
from sensorcast.errors import UserError
from sensorcast.reading.columns import TEXT_KINDS, distinct_text, spread_sample
from sensorcast.reading.context import Reading
from sensorcast.reading.dates import NONE, is_date, time_of_day
from sensorcast.reading.header import NUMBER, kind
from sensorcast.reading.names import count, listing, name_key, suggests_time, words
from sensorcast.reading.numbers import loose_numbers
from sensorcast.reading.ruler import Ruler
from sensorcast.reading.sheet import Sheet
from sensorcast.reading.stamps import (
    YEAR_NAMES,
    Stamps,
    from_format,
    from_numbers,
    from_text,
    from_typed,
    read_stamps,
    to_seconds,
)
from sensorcast.reading.steps import anchored, parse_freq
from sensorcast.reading.zones import to_instants, zone_name

_PARTS = ("year", "month", "day", "hour", "minute", "second")
_SHORT_PARTS = {"mo": "month", "dy": "day", "hr": "hour"} | dict.fromkeys(YEAR_NAMES, "year")
_WITHIN_YEAR = re.compile(r"(.* )?(doy|mm|period|season|qtr|quarter|month|monat|week|wk|day|hour)( .*)?")
_HOUR_NAMES = ("hour", "hr", "hh", "hour ending", "hour of day", "stunde")
_TOTAL = re.compile(r"\W*((grand |sub)?totals?|sum|summe|gesamt|average|mean|合计)\b.{0,20}", re.IGNORECASE)
_FOOTER_ROWS = 20
_TRIED_ROWS = 1000  # of a column that may hold times


def time_columns(sheet: Sheet, reading: Reading) -> list[int] | None:
    """The columns that give the times. They are none if the index does, and None if nothing does."""
    index = sheet.frame.index
    given = reading.options.time_column
    if isinstance(index, pd.DatetimeIndex) and (not given or name_key(given) == name_key(index.name)):
        return []
    return sheet.chosen("time_column", reading) or _guess_columns(sheet, reading)


def read_times(sheet: Sheet, used: list[int] | None, reading: Reading) -> tuple[Sheet, Stamps]:
    """The rows that have a time, and their times. `used` is from `time_columns`."""
    if used is None:
        sheet = _without_total(sheet, reading)
        return sheet, _count_from_start(sheet, reading)
    stamps = _read_columns(sheet, used, reading) if used else from_typed(sheet.frame.index)
    names = [sheet.names[at] or "the unnamed column" for at in used]
    if stamps is None:
        raise UserError(
            f"{listing(names)} holds no dates that can be read. Correct --time-column, "
            "spell them out with --date-format, or give --start and --freq instead."
        )
    if reading.options.start:
        raise UserError("The table has times of its own. Leave out --start.")
    if used:
        reading.note(f"Times are in {listing(names)}.")
    timed = stamps.wall != NONE
    if not timed.all():
        _check_untimed(sheet, timed, used, reading)
        sheet = sheet.take(timed)
        stamps = stamps.take(timed)
    if stamps.offsets is not None and (stamps.offsets == NONE).any():
        row = int(np.argmax(stamps.offsets == NONE))
        raise UserError(
            f"{sheet.place(row)}: the time {sheet.column(used[-1]).iloc[row]} has no offset from UTC, but others do. "
            "Write them all in one way."
        )
    return sheet, stamps


def _mostly(found: list[bool]) -> bool:
    return any(found) and 2 * sum(found) >= len(found)


def _guess_columns(sheet: Sheet, reading: Reading) -> list[int] | None:
    samples = {at: spread_sample(sheet.column(at)) for at, each in enumerate(sheet.kinds) if each in TEXT_KINDS + "m"}
    dates = [at for at, each in enumerate(sheet.kinds) if each == "M"]
    if not dates and (reading.options.date_format or reading.hints.date_format):
        tried = sorted({0, *samples, *(at for at, name in enumerate(sheet.names) if suggests_time(name))})
        dates = [at for at in tried if from_format(sheet.column(at)[:_TRIED_ROWS], reading)][:1]
    dates += [at for at, sample in samples.items() if at not in dates and _mostly([is_date(cell) for cell in sample])]
    if len(dates) > 1:  # a date of export or of installation varies less than the time of a reading
        dates.sort(key=lambda at: (-sheet.column(at).nunique(), not suggests_time(sheet.names[at]), at))
    if not dates and (parts := _part_columns(sheet)):
        return parts
    if not dates and not reading.options.start:
        dates = _number_columns(sheet)
    if not dates:
        return None

    clocks = [at for at, sample in samples.items() if _mostly([time_of_day(cell)[0] != NONE for cell in sample])]
    clocks = clocks or [at for at, key in enumerate(sheet.keys) if key in _HOUR_NAMES]
    column = sheet.column(dates[0])
    if not clocks or any(re.search(r"[1-9]\d?:\d|:\d?[1-9]", cell) for cell in distinct_text(column[:_TRIED_ROWS])[1]):
        return dates[:1]  # the dates have times of day of their own
    within_days = not column.is_unique or (reading.expected and reading.expected.schema.clock.seconds < DAY)
    return [dates[0], clocks[0]] if within_days or suggests_time(sheet.names[clocks[0]]) else dates[:1]


def _part_columns(sheet: Sheet) -> list[int]:
    """The year with the week or the quarter, or with the month and as many finer parts as there are."""
    keys = [_SHORT_PARTS.get(key, key) for key in sheet.keys]
    found = []
    for part in _PARTS if "month" in keys else ("year", "week" if "week" in keys else "quarter"):
        if part not in keys:
            break
        found.append(keys.index(part))
    return found if len(found) > 1 else []


def _number_columns(sheet: Sheet) -> list[int]:
    """Columns whose name suggests times, and whose numbers can be times."""
    named = [at for at, name in enumerate(sheet.names) if suggests_time(name)]
    if sheet.names[:1] in ([""], ["0"]) and (loose_numbers(sheet.column(0)[:1]) > 1e8).all():
        named.append(0)  # too large for a row number
    if not any(_WITHIN_YEAR.fullmatch(words(name)) for name in sheet.names):  # or those would be taken for ids
        named += [at for at, key in enumerate(sheet.keys) if key in YEAR_NAMES]
    return [
        at for at in named if from_numbers(loose_numbers(sheet.column(at)[:_TRIED_ROWS]), sheet.names[at], Reading())
    ]


def _read_columns(sheet: Sheet, used: list[int], reading: Reading) -> Stamps | None:
    columns = [sheet.column(at) for at in used]
    name = sheet.names[used[0]]
    if len(used) == 1:
        return read_stamps(columns[0], reading, name)
    if reading.options.date_format or reading.hints.date_format:
        texts = [column.astype(str) for column in columns]
        if stamps := from_format(texts[0].str.cat([text.to_numpy() for text in texts[1:]], sep=" "), reading):
            return stamps
    if len(used) > 2 or words(name) in YEAR_NAMES:
        parts = {part: loose_numbers(column) for part, column in zip(_PARTS, columns, strict=False)}
        if sheet.keys[used[1]] == "week":
            weeks = [f"{year:.0f}-W{week:02.0f}" for year, week in zip(parts["year"], parts["month"], strict=True)]
            return from_text(pd.Series(weeks), reading)
        if sheet.keys[used[1]] == "quarter":
            parts["month"] = 3 * loose_numbers(columns[1].astype(str).str.strip("Qq ")) - 2
        return from_typed(pd.to_datetime(pd.DataFrame({"day": 1} | parts), errors="coerce"))
    seconds, offsets = _seconds_into_day(columns[1])
    stamps = read_stamps(columns[0], reading, name, seconds)
    return stamps if stamps is None or offsets is None else Stamps(stamps.wall, offsets)


def _seconds_into_day(column: pd.Series) -> tuple[np.ndarray, np.ndarray | None]:
    """From times of day or from hours, with the offsets from UTC if there are any."""
    codes, cells = distinct_text(column)
    parsed = [(int(cell) * HOUR * 1000, NONE) if re.fullmatch(r"\d\d?", cell) else time_of_day(cell) for cell in cells]
    milliseconds, offsets = np.array(parsed, np.int64)[codes].T
    return to_seconds(milliseconds, 1000), offsets if (offsets != NONE).any() else None


def _row_text(sheet: Sheet, row: int) -> list[str]:
    return [str(cell).strip() for cell in sheet.frame.iloc[row].dropna().tolist() if str(cell).strip()]


def _is_total(text: list[str]) -> bool:
    return any(map(_TOTAL.fullmatch, text[:3]))


def _check_untimed(sheet: Sheet, timed: np.ndarray, used: list[int], reading: Reading) -> None:
    """A row with no time may be blank, a comment, the header again or a footer. Readings must not get lost."""
    if not timed.any():
        raise UserError("No row of the table has a time. Name the column of times with --time-column.")
    untimed = np.flatnonzero(~timed)
    skipped = []
    for row in untimed[sheet.frame.iloc[untimed].notna().any(axis=1).to_numpy()]:
        text = _row_text(sheet, row)
        written = " ".join(str(cell) for cell in sheet.frame.iloc[row, used].dropna()).strip()
        meant_as_time = is_date(written) or written[:1].isdecimal()
        has_readings = NUMBER in map(kind, text) and text != [name for name in sheet.names if name]
        if has_readings and not _is_total(text) and (meant_as_time or not _in_footer(sheet, timed, row)):
            problem = f"has {written!r} for its time, which is not one" if written else "has values but no time"
            order = " If day and month are swapped, set --date-order." if is_date(written) else ""
            raise UserError(f"{sheet.place(row)} {problem}. Correct or remove the row.{order}")
        if text:
            skipped.append(" ".join(text)[:40])
    if skipped:
        reading.note(f"Skipped {count(len(skipped), 'row')} with no time: {listing(skipped, 3)}.")


def _in_footer(sheet: Sheet, timed: np.ndarray, row: int) -> bool:
    """Whether `row` is among the last few of its file, and below all that have a time."""
    stop = sheet.rows if sheet.files is None else int(np.searchsorted(sheet.files, sheet.files[row], "right"))
    return stop - row <= _FOOTER_ROWS and not timed[row:stop].any()


def _without_total(sheet: Sheet, reading: Reading) -> Sheet:
    if sheet.rows < 2 or not _is_total(_row_text(sheet, -1)):
        return sheet
    reading.note("Skipped the last row, which holds totals.")
    return sheet.take(slice(-1))


def _count_from_start(sheet: Sheet, reading: Reading) -> Stamps:
    """Each file's rows count from the start."""
    options = reading.options
    run_clock = reading.expected.schema.clock if reading.expected else None
    if not options.start or not (options.freq or run_clock):
        flags = "--start '2024-01-31 08:00'" + ("" if run_clock else " --freq h")
        raise UserError(
            "Found no column of times. Name it with --time-column and, if its spelling is unusual, --date-format. "
            f"If there is none, say when the rows were taken, as in {flags}."
        )
    written = re.sub(r"^(\d{4})$", r"\1-01", str(options.start))
    start = from_text(pd.Series([written]), reading)
    if start.wall[0] == NONE:
        raise UserError(f"Cannot read --start {options.start} as a time. Write it like '2024-01-31 08:00'.")
    clock = run_clock if run_clock and not options.freq else Clock(anchored(parse_freq(str(options.freq)), start.wall))
    ruler = Ruler.through(clock, start.wall)
    if ruler.astray(start.wall).any():
        raise UserError(f"--start {options.start} is not on a step of --freq {clock.freq}. Correct one of them.")
    first_rows = 0 if sheet.files is None else np.searchsorted(sheet.files, sheet.files)
    wall = ruler.time(ruler.number(start.wall) + np.arange(sheet.rows) - first_rows)
    zone = zone_name(options.timezone) if options.timezone else run_clock and run_clock.zone
    if start.offsets is None and zone and clock.seconds < DAY:  # rows go on in real time when the clocks change
        return Stamps(wall, np.repeat(start.wall - to_instants(start.wall, zone), sheet.rows))
    return Stamps(wall, None if start.offsets is None else np.repeat(start.offsets, sheet.rows))
