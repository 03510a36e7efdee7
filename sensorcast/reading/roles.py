"""What each column is for: ids, values to forecast, inputs, or nothing."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from sensorcast.data.schema import Role, Variable
from sensorcast.errors import UserError, unknown
from sensorcast.reading.context import Reading
from sensorcast.reading.ids import VALUE_NAMES, id_columns, read_ids
from sensorcast.reading.names import JOIN, listing, name_key, suggests_id
from sensorcast.reading.numbers import loose_numbers, read_numbers
from sensorcast.reading.sheet import FRAME_LABEL, Sheet
from sensorcast.reading.stacking import FILE, file_namings, separate_files, with_file_column

COORDINATE_NAMES = {
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "long", "lng"),
    "elevation": ("elevation", "elev", "altitude", "alt"),
}
_INPUT_ROLES: tuple[Role, ...] = ("known", "past", "static")
_COUNTER_NAMES = ("index", "idx", "row", "record", "no", "nr", "id", "#", "step", "t", "time", "timestep")
_FILLED = 0.05  # the share of rows below which an unnamed column is only jottings beside the table


@dataclass(frozen=True)
class Input:
    variable: Variable
    positions: list[int]
    owners: list[str] | None = None  # in a wide table with a column of it for each series, those series
    asked_for: bool = True  # coordinates are read unasked


@dataclass(frozen=True)
class Roles:
    keys: list[int]  # the columns of ids; none in a wide table
    stations: bool  # the ids are sites, and the value columns their variables
    inputs: list[Input]
    chosen: list[int]  # the value columns, if the user or the run names them
    free: list[int]  # the columns that are no times, ids or inputs


def find_roles(
    sheet: Sheet, wall: np.ndarray, timing: list[int], reading: Reading, coordinates: bool
) -> tuple[Sheet, Roles]:
    """The roles of the columns other than `timing`, which gave the times `wall`.

    The sheet comes back with a column of file names if those are ids. `coordinates` looks for a latitude and longitude.
    """
    options = reading.options
    if options.station_column and options.series_column:
        raise UserError("Give --station-column or --series-column, not both. A station's variables are its columns.")
    stations = bool(reading.expected.schema.sites if reading.expected else options.station_column)
    by_station = options.station_column or (not options.series_column and reading.hints.station_column)
    key_option = "station_column" if by_station else "series_column"
    chosen = sheet.chosen("value_column", reading)
    sheet = _with_file_if_named(sheet, key_option, wall, chosen, reading)
    keys = sheet.chosen(key_option, reading)
    inputs = _inputs(sheet, reading)
    given = Counter([*timing, *keys, *chosen, *(at for one in inputs for at in one.positions)])
    if twice := [sheet.names[at] for at, uses in given.items() if uses > 1]:
        raise UserError(f"The column {twice[0]!r} has two roles. Name it as times, ids, values or one kind of input.")
    free = [at for at in range(len(sheet.names)) if at in chosen or at not in given]
    free = [at for at in free if at in chosen or not _counts_rows(sheet, at, reading)]
    keys = keys or id_columns(sheet, wall, free, chosen, reading)

    if sheet.files is not None and FILE not in [sheet.names[at] for at in keys]:
        ids = read_ids(sheet, keys, in_order=False).codes if keys else np.zeros(sheet.rows, int)
        names = separate_files(sheet, wall, ids, chosen or [at for at in free if at not in keys])
        if names and not (options.duplicates and names != file_namings(sheet)[0]):
            sheet = with_file_column(sheet, names)
            keys = [len(sheet.names) - 1, *keys]
    if keys and coordinates and not reading.expected:
        inputs += _coordinates(sheet, keys, [at for at in free if at not in chosen], stations)
    taken = {*keys, *(at for one in inputs for at in one.positions)}
    return sheet, Roles(keys, stations, inputs, chosen, [at for at in free if at not in taken])


def _with_file_if_named(sheet: Sheet, option: str, wall: np.ndarray, chosen: list[int], reading: Reading) -> Sheet:
    """Add the column of file names, if the user names it among the ids, or the run does and may need it."""
    given = getattr(reading.options, option)
    wanted = given or getattr(reading.hints, option) or ""
    if FILE not in name_key(wanted).split("+") or sheet.find(FILE) is not None:
        return sheet
    namings = file_namings(sheet)
    if not reading.expected:
        return with_file_column(sheet, separate_files(sheet, wall, np.zeros(sheet.rows, int), chosen) or namings[0])
    best = max(namings, key=reading.share_known)
    has_ids = any(map(suggests_id, sheet.names)) and name_key(wanted) == FILE
    is_new_series = chosen and sheet.labels[0] != FRAME_LABEL and not has_ids
    return with_file_column(sheet, best) if given or reading.share_known(best) or is_new_series else sheet


def _inputs(sheet: Sheet, reading: Reading) -> list[Input]:
    if reading.expected:
        schema = reading.expected.schema
        return [found for variable in (*schema.inputs, *schema.static) if (found := _find_input(sheet, variable))]
    inputs = []
    for role in _INPUT_ROLES:
        for given in dict.fromkeys(getattr(reading.options, role)):
            whole = _find_input(sheet, Variable(given, role))
            for name in [given] if whole else given.split("+"):
                found = _find_input(sheet, Variable(name, role))
                if found is None:
                    raise unknown(f"{role} input", name, sheet.names[:50])
                spelt = name if found.owners else sheet.names[found.positions[0]]
                usual = [own for own, aliases in COORDINATE_NAMES.items() if name_key(spelt) in aliases]
                variable = Variable(usual[0] if usual and role == "static" else spelt, role)
                inputs.append(Input(variable, found.positions, found.owners))
    return inputs


def _find_input(sheet: Sheet, variable: Variable) -> Input | None:
    """Its column, or in a wide table the columns `hall/temp` and `roof/temp`, or `temp/hall` and `temp/roof`."""
    aliases = COORDINATE_NAMES.get(variable.name, ()) if variable.role == "static" else ()
    for name in (variable.name, *aliases):
        if (at := sheet.find(name)) is not None:
            return Input(variable, [at])
        owners = {}
        for at, column in enumerate(sheet.names):
            first, _, after = column.partition(JOIN)
            before, _, last = column.rpartition(JOIN)
            if after and name_key(name) in (name_key(first), name_key(last)):
                owners[at] = before if name_key(last) == name_key(name) else after
        if owners:
            return Input(variable, list(owners), list(owners.values()))
    return None


def _coordinates(sheet: Sheet, keys: list[int], free: list[int], stations: bool) -> list[Input]:
    """A station may have been moved, but in any other table a position that changes is a reading."""
    found = {name: at for name, aliases in COORDINATE_NAMES.items() for at in free if sheet.keys[at] in aliases}
    found = {
        name: at for name, at in found.items() if at not in keys and np.isfinite(loose_numbers(sheet.column(at))).any()
    }
    if found and not stations:
        ids = read_ids(sheet, keys, in_order=False).codes
        found = {name: at for name, at in found.items() if sheet.column(at).groupby(ids).nunique().max() == 1}
        if not {"latitude", "longitude"} <= found.keys():
            return []
    return [Input(Variable(name, "static"), [at], asked_for=False) for name, at in found.items()]


def _counts_rows(sheet: Sheet, at: int, reading: Reading) -> bool:
    """Whether a column numbers the rows, as the index that pandas writes does."""
    key = sheet.keys[at]
    unnamed = (at == 0 and not key) or key.startswith("unnamed: 0")
    if (not unnamed and key not in _COUNTER_NAMES) or reading.share_known([key]):
        return False
    numbers = loose_numbers(sheet.column(at))
    by_ones = np.diff(numbers) == 1
    if sheet.files is not None:
        by_ones = by_ones[np.diff(sheet.files) == 0]
    if np.modf(numbers)[0].any() or not (unnamed or (len(by_ones) and by_ones.all())):
        return False
    if not unnamed and reading.share_known([f"{number:.0f}" for number in numbers[:100]]):
        return False
    reading.note(f"Left out column {at + 1}, which numbers the rows.")
    return True


def read_targets(sheet: Sheet, roles: Roles, reading: Reading) -> tuple[np.ndarray, list[str]]:
    """The (row, column) float64 values to forecast and their columns' names. Every other column gets a note."""
    wanted = roles.chosen or roles.free
    if roles.keys and not roles.chosen:
        wanted = [at for at in wanted if sheet.keys[at] in VALUE_NAMES and not roles.stations] or [
            at for at in wanted if not suggests_id(sheet.names[at])
        ]
    if reading.expected and reading.expected.future:
        wanted = []
    values, columns = read_numbers(sheet, wanted, reading, required=bool(roles.chosen))
    unnamed = np.array([not sheet.names[at] for at in columns], bool)
    if len(columns) > 1 and (unnamed.any() or (roles.keys and not roles.chosen)):
        # An empty column would otherwise become a series for every id, or one with no name.
        filled = np.isfinite(values).mean(axis=0)
        needed = np.where(unnamed, filled > _FILLED, (filled > 0) | (not roles.keys))
        if needed.any():
            values = values[:, needed]
            columns = [at for at, kept in zip(columns, needed, strict=True) if kept]

    def name(at: int) -> str:
        return sheet.names[at] or f"column {at + 1}"

    left_out = [
        at for at in sorted(set(roles.free) - set(columns)) if sheet.names[at] or sheet.column(at).notna().any()
    ]
    if not columns and not reading.expected:
        where = f" in {listing([name(at) for at in left_out])}" if left_out else ": there are only times and inputs"
        raise UserError(f"Found no numbers to forecast{where}.")
    if left_out:
        advice = "" if reading.expected else " To use one as an input, give it with --known, --past or --static."
        reading.note(f"Left out the columns {listing([name(at) for at in left_out], 20)}.{advice}")
    names = [name(at) for at in columns]
    if len(set(names)) < len(names):
        raise UserError(f"More than one column is named {Counter(names).most_common(1)[0][0]!r}. Rename one.")
    return values, names
