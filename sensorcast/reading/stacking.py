"""Several files as one sheet, and whether each file is a series of its own."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import PurePath

import numpy as np
import pandas as pd

from sensorcast.errors import UserError
from sensorcast.reading.context import Reading
from sensorcast.reading.dates import MONTHS
from sensorcast.reading.limits import check_shape
from sensorcast.reading.names import JOIN, listing, respell, tidy
from sensorcast.reading.numbers import loose_numbers
from sensorcast.reading.sheet import Sheet
from sensorcast.reading.timing import time_columns

FILE = "file"  # the column that holds each row's file name, where that names the series

_MANY_FILES = 20
_COMPARED_COLUMNS = 5
_ALTERNATING = 0.05  # the share of rows at which files that take turns cannot be one record
_DATE_IN_NAME = re.compile(
    rf"(?<![^\W_])(?:(?:{'|'.join(MONTHS)}|q[1-4])[-_. ]?)?(?:19|20)\d\d(?:[-_.t]?(?:[qwm]?\d\d?))*(?![^\W_])",
    re.IGNORECASE,
)


def stack(sheets: list[Sheet], reading: Reading) -> Sheet:
    """One sheet with the rows of all `sheets`, whose columns are matched by name."""
    if len(sheets) == 1:
        return sheets[0]
    sheets, time_names = _with_times_named_alike(sheets, reading)
    sheets = _long_if_one_column_each(sheets, time_names, reading)
    columns: dict[tuple[str, int], int] = {}  # a name, and how often it came before in its own file
    frames = []
    for sheet in sheets:
        seen: Counter[str] = Counter()
        positions = []
        for name in respell(sheet.names, [name for name, _ in columns]):
            positions.append(columns.setdefault((name, seen[name]), len(columns)))
            seen[name] += 1
        frames.append(sheet.frame.set_axis(positions, axis=1))
    check_shape(sum(sheet.rows for sheet in sheets), len(columns) - 1)
    delimiters = {sheet.delimiter for sheet in sheets}
    return Sheet(
        frame=pd.concat(frames, ignore_index=True, sort=True),
        names=[name for name, _ in columns],
        labels=[sheet.labels[0] for sheet in sheets],
        lines=pd.Index(np.concatenate([sheet.lines for sheet in sheets])),
        files=np.repeat(np.arange(len(sheets)), [sheet.rows for sheet in sheets]),
        line_word=sheets[0].line_word,
        delimiter=delimiters.pop() if len(delimiters) == 1 else None,
        sample=[cell for sheet in sheets[:_MANY_FILES] for cell in sheet.sample],
        numbered_columns=all(sheet.numbered_columns for sheet in sheets),
    )


def _with_times_named_alike(sheets: list[Sheet], reading: Reading) -> tuple[list[Sheet], list[str]]:
    """The sheets with their times in columns of the same names, and those names."""
    found = [time_columns(sheet, reading) for sheet in sheets]
    if all(used is None for used in found):
        return sheets, []
    time_names: list[str] = []
    renamed = []
    for sheet, used in zip(sheets, found, strict=True):
        if used is None:
            raise UserError(f"{sheet.labels[0]} has no column of times, as the other files do. Leave it out.")
        if not used:
            sheet = sheet.with_column(tidy(sheet.frame.index.name or "time"), sheet.frame.index)
            used = [len(sheet.names) - 1]
        time_names = time_names or [sheet.names[at] for at in used]
        if len(used) != len(time_names):
            raise UserError(
                f"{sheet.labels[0]} has its times in {listing([sheet.names[at] for at in used])}, and "
                f"{sheets[0].labels[0]} in {listing(time_names)}. Save them with the same columns of times."
            )
        new_names = dict(zip(used, time_names, strict=True))
        renamed.append(replace(sheet, names=[new_names.get(at, name) for at, name in enumerate(sheet.names)]))
    return renamed, time_names


def _long_if_one_column_each(sheets: list[Sheet], time_names: list[str], reading: Reading) -> list[Sheet]:
    """Many files that each name one sensor in their header would stack into a table of nearly all gaps."""
    own = [[name for name in sheet.names if name not in time_names] for sheet in sheets]
    options = reading.options
    columns_are_named = options.known or options.past or options.static or options.value_column
    if columns_are_named or any(len(names) != 1 for names in own) or len({names[0] for names in own}) <= _MANY_FILES:
        return sheets
    return [
        replace(sheet, names=["value" if one == name else one for one in sheet.names]).with_column("series", name)
        for sheet, (name,) in zip(sheets, own, strict=True)
    ]


def file_namings(sheet: Sheet) -> list[list[str]]:
    """Ways to name a series after each file, the plainest first: `2024/north_2024.csv` is `north`."""
    paths = [PurePath(label.removesuffix(".gz").removesuffix(".GZ")) for label in sheet.labels]
    stems = [tidy(path.stem) for path in paths]
    folders = [tidy(path.parent.name.removesuffix(".zip")) for path in paths]
    undated = [_DATE_IN_NAME.sub("", stem).strip("-_. ") for stem in stems]
    both = [folder + JOIN + stem for folder, stem in zip(folders, stems, strict=True)]
    return [names for names in (undated, folders, stems, both) if all(names)]


def with_file_column(sheet: Sheet, names: list[str]) -> Sheet:
    """The sheet with the column `FILE`, which gives each file's rows one of `names`."""
    codes, distinct = pd.factorize(np.array(names, object))
    rows = codes[np.zeros(sheet.rows, int) if sheet.files is None else sheet.files]
    return sheet.with_column(FILE, pd.Categorical.from_codes(rows, distinct))


def separate_files(sheet: Sheet, wall: np.ndarray, ids: np.ndarray, columns: list[int]) -> list[str] | None:
    """A series name for each file, or None if the files are parts of one table.

    They are separate if they give the same `ids` different values in one of `columns`, over the same times `wall`.
    """
    if sheet.files is None:
        return None
    spans = pd.Series(wall).groupby(sheet.files).agg(["min", "max"]).sort_values("min")
    if (spans["min"].to_numpy()[1:] > spans["max"].to_numpy()[:-1]).all():
        return None
    readings = [loose_numbers(sheet.column(at)) for at in columns[:_COMPARED_COLUMNS]]

    def mixes_series(names: list[str]) -> bool:
        groups = pd.factorize(np.array(names, object))[0][sheet.files] * (ids.max() + 1) + ids
        rows = pd.DataFrame({"group": groups, "time": wall, "file": sheet.files})
        return any(_alternate(rows.assign(value=values).dropna()) for values in readings)

    if not mixes_series([""] * len(sheet.labels)):
        return None
    return next((names for names in file_namings(sheet) if not mixes_series(names)), None)


def _alternate(rows: pd.DataFrame) -> bool:
    """Whether files keep taking turns within a group's times. Exports that overlap and agree do not."""
    rows = rows.drop_duplicates(["group", "time", "value"]).sort_values(["group", "time", "file"])
    runs = (rows[["group", "file"]].diff() != 0).any(axis=1).sum()
    returns = runs - len(rows.drop_duplicates(["group", "file"]))
    return bool(returns > max(2, _ALTERNATING * len(rows)))
