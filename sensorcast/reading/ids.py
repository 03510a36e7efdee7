"""The ids of a long table: which columns hold them, and what they are."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sensorcast.reading.columns import NUMBER_KINDS, TEXT_KINDS
from sensorcast.reading.context import Reading
from sensorcast.reading.limits import check_shape
from sensorcast.reading.names import JOIN, is_whole_number, listing, name_key, natural_order, suggests_id, tidy, words
from sensorcast.reading.ruler import distances_within_series
from sensorcast.reading.sheet import Sheet

VALUE_NAMES = ("value", "values", "val", "y", "target", "reading", "measurement", "wert")

_MOST_LONG_COLUMNS = 64  # past which whole numbers are taken for readings without trying them as ids
_TRIED = 100  # cells that show what a column holds
_BITMAP_PER_ROW = 16  # up to this many possible codes a row, marking them is quicker than hashing them


@dataclass(frozen=True)
class Ids:
    codes: np.ndarray  # (row,) places in `names`. A row that names nothing has the place after the last
    names: list[str]
    whole_numbers: bool = False

    def recoded(self, new_names: list[str], order: list[str]) -> "Ids":
        """The same rows, with the `new_names` in place of the old, and listed in `order`."""
        places = {name: at for at, name in enumerate(order)}
        lookup = np.array([*(places.get(name, len(order)) for name in new_names), len(order)])
        return replace(self, codes=lookup[self.codes], names=order)


def read_ids(sheet: Sheet, keys: list[int], in_order: bool) -> Ids:
    """The ids in the columns `keys`. `in_order` sorts them, so that the order of the rows does not matter."""
    codes, cells = sheet.text(keys[0])
    names = list(map(tidy, cells))
    for at in keys[1:]:
        own_codes, cells = sheet.text(at)
        codes, pairs = pd.factorize(codes.astype(np.int64) * len(cells) + own_codes)
        check_shape(0, len(pairs))
        parts = [(names[pair // len(cells)], tidy(cells[pair % len(cells)])) for pair in pairs]
        names = [JOIN.join(part) if all(part) else "" for part in parts]
    check_shape(0, len(names))
    distinct = [name for name in dict.fromkeys(names) if name]
    ids = Ids(codes, names).recoded(names, sorted(distinct, key=natural_order) if in_order else distinct)
    dtype = sheet.column(keys[0]).dtype
    typed = (dtype.categories.dtype if isinstance(dtype, pd.CategoricalDtype) else dtype).kind in NUMBER_KINDS
    # Text files have no types, so their ids are whole numbers if pandas would read them so.
    return replace(ids, whole_numbers=(typed or sheet.delimiter is not None) and all(map(is_whole_number, distinct)))


def merge_case(ids: Ids, positions: np.ndarray, reading: Reading) -> Ids:
    """Make one id of those that differ only in letter case, unless they share a step or are both the run's.

    `positions` is each row's step.
    """
    if len(set(map(name_key, ids.names))) == len(ids.names):
        return ids
    alike = defaultdict(list)
    for at, name in enumerate(ids.names):
        alike[name_key(name)].append(at)
    groups = pd.Series(positions).groupby(ids.codes).unique()
    schema = reading.expected.schema if reading.expected else None
    names_in_run = (schema.sites or schema.series) if schema else ()
    in_run = {*names_in_run, *(name.rpartition(JOIN)[0] for name in names_in_run)}
    names = list(ids.names)
    for places in alike.values():
        steps = np.concatenate([groups.get(at, positions[:0]) for at in places])
        if len(np.unique(steps)) == len(steps) and sum(ids.names[at] in in_run for at in places) < 2:
            usual = max(places, key=lambda at: len(groups.get(at, ())))
            for at in places:
                names[at] = ids.names[usual]
    if changed := [old for old, new in zip(ids.names, names, strict=True) if old != new]:
        reading.note(f"These names differ from another only in letter case, and were joined to it: {listing(changed)}.")
    return ids.recoded(names, list(dict.fromkeys(names)))


@dataclass(frozen=True)
class _Candidate:
    """A column that may hold ids."""

    codes: np.ndarray
    count: int  # of its distinct cells
    known: bool  # its cells are the run's ids
    named: bool  # its name suggests ids
    worded: bool  # its cells are no numbers


def _candidate(sheet: Sheet, at: int, reading: Reading) -> _Candidate | None:
    column = sheet.column(at)
    if sheet.kinds[at] == "f":
        for part in (column.iloc[:_TRIED], column):
            if np.modf(part.dropna().to_numpy(float))[0].any():
                return None
    codes, cells = sheet.text(at)
    tried = [cell for cell in cells[:_TRIED] if cell]
    numbers = sum(cell.strip("+-").replace(".", "").replace(",", "").isdecimal() for cell in tried)
    known = reading.share_known(tried) >= 0.5
    return _Candidate(codes, len(cells), known, suggests_id(sheet.names[at]), 2 * numbers < len(tried))


def _count_distinct(codes: np.ndarray, possible: int) -> int:
    if possible > _BITMAP_PER_ROW * len(codes):
        return len(pd.unique(codes))
    seen = np.zeros(possible, bool)
    seen[codes] = True
    return int(np.count_nonzero(seen))


def id_columns(sheet: Sheet, wall: np.ndarray, free: list[int], chosen: list[int], reading: Reading) -> list[int]:
    """Those of the `free` columns that tell apart the rows of one time in `wall`; none if the table is wide.

    The `chosen` columns are known to hold values.
    """
    kinds = TEXT_KINDS + NUMBER_KINDS if len(free) <= _MOST_LONG_COLUMNS else TEXT_KINDS
    able = [at for at in free if sheet.kinds[at] in kinds and at not in chosen and sheet.keys[at] not in VALUE_NAMES]
    most_keys = len(free) if reading.expected and reading.expected.future else len(free) - 1
    if not able or not most_keys:
        return []
    groups, moments = pd.factorize(wall)
    if sheet.files is not None:  # a time that two files have is no sign of an id
        groups, moments = pd.factorize(groups * len(sheet.labels) + sheet.files)
    size = len(moments)
    # Among rows that are to be gathered, any count or size also repeats, so numbers must be named as ids.
    any_number = size < sheet.rows and not reading.options.resample
    tried = able if any_number else [at for at in able if not sheet.is_numeric(at) or suggests_id(sheet.names[at])]
    candidates = {at: found for at in tried if (found := _candidate(sheet, at, reading))}

    keys: list[int] = []
    while size < sheet.rows and len(keys) < most_keys:
        merits = {}
        for at, one in candidates.items():
            split = _count_distinct(one.codes.astype(np.int64) * size + groups, size * one.count)
            # A reading also tells repeated rows apart, but an id comes back time after time.
            regular = split >= 1.2 * size and split >= (0.1 if one.worded else 0.5) * size * one.count
            if split > size and (regular or one.known or (one.named and split >= 1.02 * size)):
                merits[at] = (one.known, split, one.named, one.worded, -one.count, -at)
        if not merits:
            break
        keys.append(max(merits, key=merits.__getitem__))
        best = candidates.pop(keys[-1])
        if merits[keys[-1]][1] == sheet.rows:
            break
        groups, distinct = pd.factorize(groups * best.count + best.codes)
        size = len(distinct)
    if keys:
        return sorted(keys + _ids_of_files(sheet, candidates))
    return _ids_of_files(sheet, candidates) or _lone_id(sheet, wall, free, candidates, reading)


def _ids_of_files(sheet: Sheet, candidates: dict[int, _Candidate]) -> list[int]:
    """A column such as `station` that has one cell throughout each file, and not the same in all."""
    if sheet.files is None:
        return []
    within_file = np.diff(sheet.files) == 0
    varied = [at for at, one in candidates.items() if one.count > 1 and (one.named or one.known)]
    return [at for at in varied if not np.diff(candidates[at].codes)[within_file].any()][:1]


def _lone_id(
    sheet: Sheet, wall: np.ndarray, free: list[int], candidates: dict[int, _Candidate], reading: Reading
) -> list[int]:
    """A table may be long though no time repeats: it holds one series, or its sensors report at their own moments."""
    if reading.expected:
        is_wide = len(free) > _MOST_LONG_COLUMNS or reading.share_known([sheet.names[at] for at in free])
        return [] if is_wide else [at for at, one in candidates.items() if one.known][:1]
    named = [at for at, one in candidates.items() if one.named]
    if any(words(sheet.names[at]) in VALUE_NAMES for at in free):
        return named[:1]
    few = {at: one for at, one in candidates.items() if 1 < one.count <= sheet.rows // 10 and (one.named or one.worded)}
    if not few:
        return []
    order = np.argsort(wall, kind="stable")
    is_even = _evenly_spaced(np.diff(wall[order]))
    for at, one in few.items():
        own_even = _evenly_spaced(distances_within_series(wall, one.codes))
        takes_turns = np.count_nonzero(np.diff(one.codes[order])) > 10 * one.count
        signs = (one.named, own_even, not is_even)  # a column of states or of operators shows at most one
        if takes_turns and sum(signs) >= 2:
            return [at]
    return []


def _evenly_spaced(distances: np.ndarray) -> bool:
    return len(distances) > 0 and bool(np.mean(abs(distances - np.median(distances)) < np.median(distances) / 2) > 0.7)
