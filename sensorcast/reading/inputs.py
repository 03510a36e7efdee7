"""Known, past and static inputs: numbers or categories, for each series or shared by all."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sensorcast.data.schema import Variable
from sensorcast.errors import UserError
from sensorcast.reading import limits
from sensorcast.reading.context import Reading
from sensorcast.reading.ids import Ids
from sensorcast.reading.markers import Earlier, set_aside
from sensorcast.reading.names import JOIN, listing, name_key, natural_order, respell, tidy
from sensorcast.reading.numbers import read_numbers
from sensorcast.reading.roles import Input
from sensorcast.reading.sheet import Sheet
from sensorcast.reading.slots import Slots
from sensorcast.reading.targets import Targets, pick, places_in

_FLAGS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_RARE = 0.1
_NO_CATEGORY = {"", "nan", "null", "n/a", "#n/a", "<na>"}  # NA may be a region, and None a kind of offer


def read_changing(
    sheet: Sheet, one: Input, ids: Ids, slots: Slots, targets: Targets, reading: Reading
) -> tuple[Variable, np.ndarray]:
    """A known or past input, and its (site, step, series) values, with length 1 on an axis that shares them."""
    variable, cells = _read_cells(sheet, one, reading)
    if len(variable.categories) > limits.MAX_CATEGORIES:
        raise UserError(
            f"The input {variable.name!r} has {len(variable.categories):,} categories, over the limit of "
            f"{limits.MAX_CATEGORIES:,}. Group them, or leave it out."
        )
    values = _by_member(slots.spread(cells), one, ids, targets)
    members = targets.members

    def name(at: int) -> str:
        return variable.name if values.shape[1] == 1 else members[at] + JOIN + variable.name

    rule = reading.options.duplicates
    earlier = _earlier(variable, targets, reading)
    if variable.categories:
        rule = "last" if rule == "mean" or reading.options.resample else rule
    else:
        rule = "mean" if reading.options.resample else rule
        remembered = dict.fromkeys(range(values.shape[1]), variable.markers) if variable.markers else {}
        origin = slots.before(reading.expected.origin if reading.expected else None)
        found = set_aside(values[:origin], name, reading, _declared(reading), remembered, earlier)
        set_aside(values[origin:], name, reading, _declared(reading), remembered, earlier)
        if not reading.expected:
            markers = {marker for own in found.values() for marker in own}
            variable = replace(variable, markers=tuple(sorted(each for each in markers if not (values == each).any())))
    values = _once_if_shared(slots.merge(values, rule, name, reading), variable, reading)
    if not reading.expected and np.isnan(values).all():
        raise UserError(f"The input {variable.name!r} has no values. Fill it in, or leave it out.")
    return variable, values.T[:, :, None] if targets.sites else values[None]


def read_static(sheet: Sheet, one: Input, ids: Ids, targets: Targets, reading: Reading) -> tuple[Variable, np.ndarray]:
    """A static input, and its (site, series) values."""
    variable, cells = _read_cells(sheet, one, reading)
    if not variable.categories:
        cells[np.isin(cells, _declared(reading)) | np.isinf(cells)] = np.nan
    rows, columns = np.nonzero(~np.isnan(cells))
    latest = np.full((len(ids.names) + 1, cells.shape[1]), np.nan)
    latest[ids.codes[rows], columns] = cells[rows, columns]
    changed = cells[rows, columns] != latest[ids.codes[rows], columns]
    if changed.any() and one.asked_for and not reading.expected:
        row = rows[changed.argmax()]
        value = sheet.column(one.positions[columns[changed.argmax()]]).iloc[row]
        owner = f" for {ids.names[ids.codes[row]]!r}" if ids.codes[row] < len(ids.names) else ""
        raise UserError(
            f"{sheet.place(row)}: the static input {variable.name!r} is {str(value)!r}{owner}, but changes later. "
            "Correct that, or give it with --known or --past."
        )
    values = _by_member(latest.reshape(1, -1), one, ids, targets)
    return variable, values.T if targets.sites else values


def _declared(reading: Reading) -> list[float]:
    """--missing 0 speaks of dead sensors. In an input, 0 is the working day or the dry hour."""
    return [marker for marker in reading.gap_numbers if marker]


def _read_cells(sheet: Sheet, one: Input, reading: Reading) -> tuple[Variable, np.ndarray]:
    """The variable with its categories, and (row, column) float64 numbers or places among those."""
    variable = one.variable
    columns = [sheet.column(at) for at in one.positions]
    is_categorical = any(isinstance(column.dtype, pd.CategoricalDtype) for column in columns)
    if variable.categories or (is_categorical and not reading.expected):
        return _read_categories(sheet, one, reading)
    if all(sheet.is_numeric(at) for at in one.positions):
        return variable, read_numbers(sheet, one.positions, reading)[0]
    if (flags := _read_flags(sheet, one.positions)) is not None:
        return variable, flags
    numbers, found = read_numbers(sheet, one.positions, reading, required=bool(reading.expected))
    return (variable, numbers) if found == one.positions else _read_categories(sheet, one, reading)


def _read_flags(sheet: Sheet, positions: list[int]) -> np.ndarray | None:
    """True and false, or yes and no, as 1 and 0. None if a column holds anything else."""
    flags = []
    for at in positions:
        codes, cells = sheet.text(at)
        if not all(cell.lower() in _FLAGS or cell.lower() in _NO_CATEGORY for cell in cells):
            return None
        flags.append(np.array([_FLAGS.get(cell.lower(), np.nan) for cell in cells])[codes])
    return np.stack(flags, axis=1)


def _read_categories(sheet: Sheet, one: Input, reading: Reading) -> tuple[Variable, np.ndarray]:
    variable = one.variable
    gaps = _NO_CATEGORY | {name_key(marker) for marker in reading.options.missing if marker != "0"}
    texts = [(codes, _usual_spellings(codes, cells)) for codes, cells in map(sheet.text, one.positions)]
    present = sorted({cell for _, cells in texts for cell in cells if name_key(cell) not in gaps}, key=natural_order)
    if not reading.expected:
        variable = replace(variable, categories=tuple(present))
    places = dict(zip(present, places_in(respell(present, variable.categories), variable.categories), strict=True))
    if unseen := [cell for cell, place in places.items() if place < 0]:
        reading.note(f"The run has never seen {listing(unseen)} in {variable.name!r}, so those count as missing.")
    columns = [np.array([places.get(cell, -1) for cell in cells], float)[codes] for codes, cells in texts]
    values = np.stack(columns, axis=1)
    return variable, np.where(values < 0, np.nan, values)


def _usual_spellings(codes: np.ndarray, cells: list[str]) -> list[str]:
    """The distinct `cells`, where a rare SHOP among many a shop is taken for a slip. Grades a and A stay apart."""
    names = [tidy(cell) for cell in cells]
    if len(set(map(name_key, names))) == len(set(names)):
        return names
    uses = pd.Series(np.bincount(codes, minlength=len(names))).groupby(names).sum().sort_values()
    usual = {name_key(name): name for name in uses.index}
    return [usual[name_key(name)] if uses[name] < _RARE * uses[usual[name_key(name)]] else name for name in names]


def _by_member(values: np.ndarray, one: Input, ids: Ids, targets: Targets) -> np.ndarray:
    """From (row, id * column) to (row, member), or to (row, 1) if the table has one column for all."""
    if one.owners:
        if len(ids.names) > 1:
            raise UserError(f"A long table needs one column called {one.variable.name!r}. Rename or join them.")
        found = np.full(len(targets.members), -1)
        # The series `hall` is also called `hall/kw` or `kw/hall`.
        for part in (lambda name: name.partition(JOIN)[2], lambda name: name.rpartition(JOIN)[0], str):
            names = [part(name) for name in targets.members]
            places = places_in(names, respell(one.owners, names))
            found = np.where(places < 0, found, places)
        return pick(values, found)
    if not ids.names:
        return values
    own = pick(values, targets.member_ids)
    # A row that names no series speaks for all.
    return np.where(np.isnan(own), values[:, -1:], own) if values.shape[1] > len(ids.names) else own


def _once_if_shared(values: np.ndarray, variable: Variable, reading: Reading) -> np.ndarray:
    """One column of the (step, member) `values` if they all agree. Then a member's gap has the others' value."""
    if values.shape[1] == 1:
        return values
    low = np.fmin.reduce(values, axis=1, keepdims=True)
    agree = ~(np.fmax.reduce(values, axis=1, keepdims=True) > low)
    gaps = np.isnan(values)
    if not reading.expected:
        compared = ((~gaps).sum(axis=1) > 1).any()
        return low if agree.all() and compared else values
    # The run has decided. Deciding again would let one step's values change how another's are read.
    history = reading.expected.history
    if history and variable.name in history.inputs and len(history.schema.sites or history.series) > 1:
        sites, _, series = history.inputs[variable.name].shape
        if sites == series == 1:
            return low if agree.all() else np.where(gaps & agree, low, values)
    return low if agree.all() and (gaps == gaps[:, :1]).all() else values


def _earlier(variable: Variable, targets: Targets, reading: Reading) -> Earlier | None:
    history = reading.expected.history if reading.expected else None
    if history is None or variable.name not in history.inputs:
        return None
    stored = history.inputs[variable.name]
    past = stored[:, :, 0].T if history.schema.sites else stored[0]

    def earlier(wanted: np.ndarray, steps: int | None) -> np.ndarray:
        places = np.zeros(len(wanted), int)
        if past.shape[1] > 1:
            places = places_in(targets.members, history.schema.sites or history.series)[wanted]
        return pick(past[-steps if steps else 0 :], places).astype(float)

    return earlier
