"""Reading forecasts that `predict` wrote, however they have been saved since."""

import os
import re
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sensorcast.data.clock import Clock
from sensorcast.errors import UserError
from sensorcast.reading.context import Reading
from sensorcast.reading.finding import expand, find_files
from sensorcast.reading.formats import as_pandas, load_sheets
from sensorcast.reading.names import JOIN, listing, tidy
from sensorcast.reading.numbers import read_numbers
from sensorcast.reading.sheet import Sheet, from_frame
from sensorcast.reading.stamps import NONE, Stamps, read_stamps
from sensorcast.reading.zones import localise
from sensorcast.text import spreadsheet_safe

NEEDED = ("timestamp", "series", "forecast")
QUANTILE = re.compile(r"q(0?[.,]\d+)")
PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".webp")  # which `predict --plot` puts beside its forecasts


@dataclass(frozen=True)
class Saved:
    """`rows` has a row for each value forecast.

    Its columns are `name`, which for a station is `station/variable`; `time` and `start`, the first time of its own
    forecast, in the terms of a panel's times; `forecast`; quantiles such as `q0.1`; and `source`, a place in `labels`.
    """

    rows: pd.DataFrame
    labels: list[str]
    files: list[Path]


def quantile_columns(rows: pd.DataFrame) -> dict[float, str]:
    """The columns of quantiles in `rows`, by level."""
    return {float(found[1]): found[0] for name in rows if (found := QUANTILE.fullmatch(str(name)))}


def _is_forecast(sheet: Sheet) -> bool:
    return all(sheet.find(name) is not None for name in NEEDED)


def _file_sheets(paths: list[Path], reading: Reading) -> tuple[list[Sheet], list[Path]]:
    with ExitStack() as open_zips:
        found = find_files(paths, open_zips)
        if len(found) > 1:
            found = [replace(file, named=False) for file in found if file.suffix not in PICTURES]
        loaded = [(file, sheet) for file, sheet in load_sheets(found, reading) if _is_forecast(sheet)]
    if not loaded:
        raise UserError(
            f"Found no forecast in {listing(paths)}. Give files that `predict` wrote, with the columns "
            f"{', '.join(NEEDED)}. What happened goes after --actuals."
        )
    used = {file.label for file, _ in loaded}
    if passed_over := [file.label for file in found if file.label not in used]:
        reading.note(f"Passed over what holds no forecast: {listing(passed_over)}.")
    return [sheet for _, sheet in loaded], [file.path for file, _ in loaded]


def _frame_sheet(frame: Any, label: str) -> Sheet:
    frame = as_pandas(frame)
    if "timestamp" in frame.index.names:
        frame = frame.reset_index(drop="timestamp" in frame)
    sheet = from_frame(frame, label)
    if not _is_forecast(sheet):
        raise UserError(f"{label} is no forecast. Give what `predict` returned, with the columns {', '.join(NEEDED)}.")
    return sheet


def _cells(sheet: Sheet, column: str) -> np.ndarray:
    """Each row's cell as text, without the apostrophe that kept a spreadsheet from running it."""
    codes, cells = sheet.text(column)
    names = [cell[1:] if cell and spreadsheet_safe(cell[1:]) == cell else cell for cell in cells]
    return np.array([tidy(name) for name in names], object)[codes]


def _stamps(sheet: Sheet, column: str, reading: Reading) -> Stamps:
    cells = sheet.column(column)
    stamps = read_stamps(cells, reading, column)
    if stamps is None or (stamps.wall == NONE).any():
        row = 0 if stamps is None else int(np.argmax(stamps.wall == NONE))
        raise UserError(f"{sheet.place(row)}: {str(cells.iloc[row])!r} is not a time. Write it like 2024-01-31 08:00.")
    if stamps.offsets is not None and (stamps.offsets == NONE).any():
        place = sheet.place(int(np.argmax(stamps.offsets == NONE)))
        raise UserError(f"{place}: this time has no UTC offset, and others in the file have one. Write them all alike.")
    return stamps


def _on_clock(stamps: Stamps, clock: Clock, groups: np.ndarray) -> np.ndarray:
    """Seconds in the terms of a panel's times. Where only one side has a zone, both are read off the local clock."""
    if clock.zone is None:
        return stamps.wall
    if stamps.offsets is None:
        return localise(stamps.wall, clock.zone, groups)
    return stamps.wall - stamps.offsets


def _appended_forecasts(names: np.ndarray, times: np.ndarray) -> np.ndarray:
    """(row,) which forecast each row belongs to, if a file holds several as `predict` wrote them, and otherwise 0.

    `predict` writes each series' times together and in order, so a new forecast begins where a series comes back.
    """
    firsts = np.flatnonzero(np.append(True, (names[1:] != names[:-1]) | (times[1:] <= times[:-1])))
    lengths = np.diff(firsts, append=len(names))
    repeats = pd.DataFrame({"name": names, "time": times}).duplicated().any()
    if np.median(lengths) == 1 or (lengths.min() == 1 and not repeats):  # the rows have been sorted otherwise
        return np.zeros(len(names), int)
    seen: set[int] = set()
    begins = np.zeros(len(firsts), bool)
    for stretch, name in enumerate(names[firsts]):
        if name in seen:
            begins[stretch] = True
            seen.clear()
        seen.add(name)
    return begins.cumsum().repeat(lengths)


def _rows(sheet: Sheet, clock: Clock, reading: Reading) -> pd.DataFrame:
    written = _cells(sheet, "timestamp")
    is_header = written == sheet.names[sheet.position("timestamp")]  # from `predict >> all.csv`
    parts = is_header.cumsum()[~is_header]
    sheet = sheet.take(~is_header)
    levels = {at: found[1].replace(",", ".") for at, key in enumerate(sheet.keys) if (found := QUANTILE.fullmatch(key))}
    columns = {sheet.position("forecast"): "forecast"} | {at: f"q{float(level):g}" for at, level in levels.items()}
    values, positions = read_numbers(sheet, list(columns), reading, required=True)
    rows = pd.DataFrame(values, columns=[columns[at] for at in positions])
    kept = np.isfinite(rows["forecast"].to_numpy()) | (written[~is_header] != "")
    rows = rows[kept]
    sheet = sheet.take(kept)
    parts = parts[kept]
    if not sheet.rows:
        return rows.assign(name="", time=0, start=0)

    names = _cells(sheet, "series")
    if (names == "").any():
        raise UserError(f"{sheet.place(int(np.argmax(names == '')))} names no series. Fill it in or remove it.")
    if sheet.find("variable") is not None:
        names = names + JOIN + _cells(sheet, "variable")
    codes = pd.factorize(names)[0]
    stamps = _stamps(sheet, "timestamp", reading)
    rows = rows.assign(name=names, time=_on_clock(stamps, clock, codes + parts * len(codes)))
    instants = rows["time"].to_numpy() if stamps.offsets is None else stamps.wall - stamps.offsets
    if sheet.find("origin") is not None:
        rows["start"] = _on_clock(_stamps(sheet, "origin", reading), clock, np.arange(sheet.rows))
    else:
        forecasts = parts if parts.any() else _appended_forecasts(codes, instants)
        rows["start"] = rows["time"].groupby(forecasts).transform("min")
    # A table with no zone has one row for the hour that the clocks repeat.
    keys = rows[["name", "start", "time"]]
    return rows[~keys.duplicated() | keys.assign(time=instants).duplicated()]


def read_saved(source: Any, clock: Clock, reading: Reading) -> Saved:
    """The forecasts in `source`, with their times on `clock`. `reading` takes the notes.

    `source` is a file, folder, zip or pattern, a frame, or a list of any of these.
    """
    parts = list(source) if isinstance(source, list | tuple) else [source]
    if not parts:
        raise UserError("The list of forecasts is empty. Give the files that `predict` wrote, or its frames.")
    paths = [path for part in parts if isinstance(part, str | os.PathLike) for path in expand(part)]
    frames = [part for part in parts if not isinstance(part, str | os.PathLike)]
    sheets, files = _file_sheets(paths, reading) if paths else ([], [])
    sheets += [_frame_sheet(frame, f"DataFrame {at + 1}") for at, frame in enumerate(frames)]
    tables = [_rows(sheet, clock, reading).assign(source=at) for at, sheet in enumerate(sheets)]
    if all(table.empty for table in tables):
        raise UserError("The forecasts have no rows, so there is nothing to score.")
    rows = pd.concat([table for table in tables if len(table)], ignore_index=True)
    return Saved(rows, [sheet.labels[0] for sheet in sheets], files)
