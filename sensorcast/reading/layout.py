"""Telling a wide table from a long one, and which columns hold the series."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sensorcast.errors import UserError
from sensorcast.reading.limits import check_shape
from sensorcast.reading.names import JOIN, fold, listing, name_key, natural_order, suggests_id, tidy, words
from sensorcast.reading.numbers import distinct_text, read_numbers
from sensorcast.reading.reading import Cells, Reading

_VALUE = ("value", "values", "val", "y", "target", "reading", "measurement", "wert")
_COUNTER = ("index", "idx", "row", "record", "no", "nr", "id", "#", "step", "t", "time", "timestep")
_MOST_LONG_COLUMNS = 64  # past which whole numbers are taken for readings without trying them as ids


@dataclass(frozen=True)
class Layout:
    values: np.ndarray  # (row, column) float32
    series: list[str]  # in a long table, each id with each column in turn
    ids: np.ndarray | None = None  # (row,) in a long table


def find_layout(cells: Cells, wall: np.ndarray, timing: list[int], reading: Reading) -> Layout:
    """`timing` lists the columns that gave the times `wall`."""
    free = [at for at in range(len(cells.names)) if at not in timing and not _counts_rows(cells, at, reading)]
    chosen = reading.columns("value_column", cells)
    keys = reading.columns("series_column", cells) or _id_columns(cells, wall, free, chosen, reading)
    offered = free = [at for at in free if at not in keys]
    if chosen:
        free = chosen
    elif keys:
        free = [at for at in free if cells.keys[at] in _VALUE] or [
            at for at in free if not suggests_id(cells.names[at])
        ]
    values, columns = read_numbers(cells, free, reading)
    if keys or "" in cells.names:
        # An empty column would otherwise become a series for every id, or one with no name.
        needed = np.isfinite(values).any(axis=0) | np.array(
            [not keys and bool(cells.names[at]) for at in columns], bool
        )
        if needed.any():
            values, columns = values[:, needed], [at for at, kept in zip(columns, needed, strict=True) if kept]
    if not columns or (reading.options.value_column and len(columns) < len(chosen)):
        names = [cells.names[at] for at in free if at not in columns]
        raise UserError(
            f"Found no numbers to forecast{' in ' + listing(names) if names else ': there are only times'}."
        )
    if dropped := [cells.names[at] for at in sorted(set(offered) - set(columns)) if cells.names[at]]:
        reason = "" if chosen or keys else " with no numbers"
        reading.notes.append(f"Left out the columns{reason}: {listing(dropped)}.")
    names = [cells.names[at] or f"column {at + 1}" for at in columns]
    if len({cells.keys[at] or at for at in columns}) < len(columns):
        repeated = Counter(map(name_key, names)).most_common(1)[0][0]
        raise UserError(f"More than one column is named {repeated!r}, letter case aside. Rename one.")
    if not keys:
        reading.notes.append(f"A wide table of {len(names):,} series: {listing(names)}.")
        return Layout(values, names)

    ids, labels = _labels(cells, keys)
    check_shape(0, len(labels) * len(names))
    rows = np.bincount(ids)
    if rare := [labels[at] for at in np.flatnonzero((rows < 3) & (10 * rows < rows.max()))]:
        reading.notes.append(f"These names have only a row or two, and may be misspelt: {listing(rare)}.")
    key_names = [cells.names[at] for at in keys]
    reading.settle(series_column="+".join(key_names), value_column="+".join(names))
    series = [label + JOIN + name for label in labels for name in names]
    if len(names) == 1 and not (reading.known and _share_known(series, reading)):
        series = labels
    reading.notes.append(
        f"A long table of {len(series):,} series, named by {listing(key_names)}, with values in {listing(names)}."
    )
    return Layout(values, series, ids)


def _counts_rows(cells: Cells, at: int, reading: Reading) -> bool:
    """Whether a column numbers the rows, as the index that pandas writes does."""
    key = cells.keys[at]
    unnamed = (at == 0 and not key) or key.startswith("unnamed: 0")
    if not unnamed and key not in _COUNTER:
        return False
    if reading.known and _share_known([key], reading):
        return False
    numbers = pd.to_numeric(cells.column(at), errors="coerce").to_numpy(float, na_value=np.nan)
    counts = bool(
        (np.modf(numbers)[0] == 0).all() and (unnamed or (len(numbers) > 1 and (np.diff(numbers) == 1).all()))
    )
    if counts and reading.known and not unnamed:
        counts = not _share_known([f"{number:.0f}" for number in numbers[:100]], reading)
    if counts:
        reading.notes.append(f"Left out column {at + 1}, which numbers the rows.")
    return counts


def _share_known(names: list[str], reading: Reading) -> float:
    known = {name_key(name) for name in reading.known.series} if reading.known else set()
    return sum(name_key(name) in known for name in names) / len(names)


def _id_columns(cells: Cells, wall: np.ndarray, free: list[int], chosen: list[int], reading: Reading) -> list[int]:
    """The columns that tell apart the rows of one time; none if the table is wide."""
    kinds = "OUSiuf" if len(free) <= _MOST_LONG_COLUMNS else "OUS"
    able = [at for at in free if cells.kinds[at] in kinds and at not in chosen and cells.keys[at] not in _VALUE]
    if not able or len(free) < 2:
        return []
    groups, moments = pd.factorize(wall)
    if len(moments) == len(wall):
        return _lone_id(cells, free, able, reading)
    candidates = {}
    for at in able:
        column = cells.column(at)
        if cells.kinds[at] != "f" or (np.modf(column.dropna().to_numpy(float))[0] == 0).all():
            codes, text = distinct_text(column)
            known = bool(reading.known) and _share_known(text[:100].tolist(), reading) >= 0.5
            worded = pd.to_numeric(text[:100].str.replace(r"[.,]", "", regex=True), errors="coerce").isna().mean() > 0.5
            candidates[at] = codes, len(text), (known, suggests_id(cells.names[at]), bool(worded))

    keys: list[int] = []
    size = len(moments)
    while size < len(wall) and len(keys) < len(free) - 1:
        merits = {}
        for at, (codes, labels, signs) in candidates.items():
            split = len(pd.unique(groups * labels + codes))
            # A reading also tells repeated rows apart, but an id comes back time after time.
            regular = split >= 1.2 * size and split >= (0.1 if signs[2] else 0.5) * size * labels
            if split > size and (regular or signs[0] or (signs[1] and split >= 1.02 * size)):
                merits[at] = (signs[0], split, *signs[1:], -labels, -at)
        if not merits:
            break
        keys.append(max(merits, key=merits.__getitem__))
        codes, labels, _ = candidates.pop(keys[-1])
        groups, distinct = pd.factorize(groups * labels + codes)
        size = len(distinct)
    return sorted(keys) or _lone_id(cells, free, able, reading)


def _lone_id(cells: Cells, free: list[int], able: list[int], reading: Reading) -> list[int]:
    """A table may be long though no time repeats, as when it holds one series."""
    if reading.known:
        if len(free) > _MOST_LONG_COLUMNS or _share_known([cells.names[at] for at in free], reading):
            return []
        return [at for at in able if _share_known(distinct_text(cells.column(at)[:100])[1].tolist(), reading) >= 0.5][
            :1
        ]
    if any(words(cells.names[at]) in _VALUE for at in free):
        return [at for at in able if suggests_id(cells.names[at])][:1]
    return []


def _labels(cells: Cells, keys: list[int]) -> tuple[np.ndarray, list[str]]:
    """Each row's series, and their names. They are sorted, so that the order of the rows does not matter."""
    ids, parts = np.zeros(len(cells.frame), np.int64), [()]
    for at in keys:
        codes, text = distinct_text(cells.column(at))
        if (text == "").any():
            row = int(np.argmax((text == "").to_numpy(bool)[codes])) + 1
            raise UserError(f"Row {row:,} of the data names no series in {cells.names[at]!r}. Fill it in or remove it.")
        ids, pairs = pd.factorize(ids * len(text) + codes)
        check_shape(0, len(pairs))
        spelt = [tidy(cell.removesuffix(".0") if cells.kinds[at] == "f" else cell) for cell in text]
        parts = [(*parts[pair // len(text)], spelt[pair % len(text)]) for pair in pairs]
    names = [JOIN.join(part) for part in parts]
    first_spelling = {fold(name): name for name in reversed(names)}
    order = {key: at for at, key in enumerate(sorted(first_spelling, key=lambda key: (natural_order(key), key)))}
    return np.array([order[fold(name)] for name in names])[ids], [first_spelling[key] for key in order]
