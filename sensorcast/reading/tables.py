"""From a sheet to a panel: its times, then the roles of its columns, then its values step by step."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sensorcast.data.panel import Panel, make_panel
from sensorcast.data.schema import Schema, Variable
from sensorcast.errors import UserError
from sensorcast.reading.context import Reading
from sensorcast.reading.ids import Ids, merge_case, read_ids
from sensorcast.reading.inputs import read_changing, read_static
from sensorcast.reading.names import JOIN, count, is_whole_number, listing
from sensorcast.reading.notes import say_what_was_read
from sensorcast.reading.recent import SPARE_STEPS, last_rows
from sensorcast.reading.roles import Roles, find_roles, read_targets
from sensorcast.reading.sheet import Sheet
from sensorcast.reading.slots import Slots
from sensorcast.reading.targets import (
    Targets,
    settle_values,
    station_targets,
    table_targets,
    with_levels,
    without_empty,
)
from sensorcast.reading.timeline import Timeline, place_rows, rows_before
from sensorcast.reading.timing import read_times, time_columns


@dataclass(frozen=True)
class TableReader:
    sheet: Sheet
    reading: Reading
    name: str
    until: pd.Timestamp | None = None
    plain: bool = False  # no levels, and no coordinates unasked

    def read(self) -> Panel:
        if not self.sheet.rows:
            raise UserError("The table has no rows of data.")
        timing = time_columns(self.sheet, self.reading)
        expected = self.reading.expected
        if expected is None:
            return self._read_rows(self.sheet, timing)
        notes = list(self.reading.notes)
        recent = last_rows(self.sheet, timing, expected, expected.origin)
        panel = self._read_rows(recent, timing)
        if recent is self.sheet or expected.origin is not None:
            return panel
        # The origin comes after the last target value, which is known only now, and may lie further back.
        observed = np.flatnonzero(panel.observed.any(axis=(0, 2)))
        if len(observed) and panel.steps - observed[-1] <= SPARE_STEPS:
            return panel
        self.reading.notes = notes
        more = last_rows(self.sheet, timing, expected, panel.times[observed[-1]]) if len(observed) else self.sheet
        return self._read_rows(more, timing)

    def _read_rows(self, rows: Sheet, timing: list[int] | None) -> Panel:
        reading = self.reading
        sheet, stamps = read_times(rows, timing, reading)
        if self.until is not None:
            earlier = rows_before(stamps, self.until, reading)
            sheet = sheet.take(earlier)
            stamps = stamps.take(earlier)

        sheet, roles = find_roles(sheet, stamps.wall, timing or [], reading, coordinates=not self.plain)
        values, columns = read_targets(sheet, roles, reading)
        ids = _ids(sheet, roles, values, reading)
        if rows is not self.sheet and roles.keys and max(roles.keys) < len(self.sheet.names):
            ids = self._with_skipped_ids(ids, roles.keys)
        if not columns:
            columns = _run_columns(ids, roles, sheet, reading)
            values = np.full((sheet.rows, len(columns)), np.nan)
        if reading.options.resample == "sum" and sheet.files is not None:
            values[_repeated_from_another_file(sheet, stamps.wall, ids, values)] = np.nan

        width = max(len(ids.names), 1) * len(columns)
        timeline = place_rows(stamps, ids.codes if roles.keys else None, width, reading)
        ids = merge_case(ids, timeline.positions, reading)
        slots = Slots(timeline, ids.codes, max(len(ids.names), int(ids.codes.max()) + 1))
        targets = self._targets(values, columns, ids, slots, roles.stations)
        changing = [one for one in roles.inputs if one.variable.role != "static"]
        inputs = dict(read_changing(sheet, one, ids, slots, targets, reading) for one in changing)
        static = dict(read_static(sheet, one, ids, targets, reading) for one in roles.inputs if one not in changing)

        say_what_was_read(sheet, roles, ids, columns, targets, [*inputs, *static], reading)
        whole_numbers = ids.whole_numbers if ids.names else sheet.numbered_columns
        return self._panel(timeline, targets, inputs, static, whole_numbers)

    def _targets(self, values: np.ndarray, columns: list[str], ids: Ids, slots: Slots, stations: bool) -> Targets:
        """From the (row, column) `values` to a value for each step, site and series."""
        reading = self.reading
        summed = reading.options.resample == "sum"
        unfinished = slots.timeline.unfinished(np.isfinite(values).any(axis=1)) if summed else []
        by_id = slots.spread(values).reshape(-1, slots.id_count, len(columns))
        named = by_id[:, : max(len(ids.names), 1)]  # rows that name no series hold only inputs
        targets = (station_targets if stations else table_targets)(named, ids.names, columns, reading)
        targets = settle_values(targets, slots, reading)
        if unfinished:
            targets.values[unfinished] = np.nan
            reading.note(f"Left out {count(len(unfinished), 'sum')} at the ends, where the rows cover part of a step.")
        if not (reading.expected and reading.expected.future):
            targets = without_empty(targets, reading)
        return targets if self.plain else with_levels(targets, reading)

    def _panel(
        self,
        timeline: Timeline,
        targets: Targets,
        inputs: dict[Variable, np.ndarray],
        static: dict[Variable, np.ndarray],
        whole_numbers: bool,
    ) -> Panel:
        holidays = self.reading.options.holidays
        if self.reading.expected:
            holidays = self.reading.expected.schema.holidays
            whole_numbers = self.reading.expected.schema.whole_number_ids
        schema = Schema(
            clock=timeline.clock,
            targets=tuple(targets.variables),
            inputs=tuple(inputs),
            static=tuple(static),
            sites=tuple(targets.sites),
            holidays=holidays,
            whole_number_ids=whole_numbers and all(map(is_whole_number, targets.members)),
        )
        precision = np.float64 if schema.levels.any() else np.float32
        return make_panel(
            self.name,
            schema,
            timeline.times,
            np.ascontiguousarray(targets.values.transpose(1, 0, 2), precision),
            inputs={variable.name: array for variable, array in inputs.items()},
            static={variable.name: array for variable, array in static.items()},
        )

    def _with_skipped_ids(self, ids: Ids, keys: list[int]) -> Ids:
        """A series that was switched off before the last steps is still one that the data has."""
        assert self.reading.expected
        if set(_run_ids(self.reading.expected.schema, self.reading)) <= set(ids.names):
            return ids
        names = read_ids(self.sheet, keys, in_order=False).names
        return ids.recoded(ids.names, list(dict.fromkeys(ids.names + names)))


def _run_ids(schema: Schema, reading: Reading) -> list[str]:
    """What a long table calls the run's sites or series."""
    if schema.sites:
        return list(schema.sites)
    if "+" not in (reading.hints.value_column or ""):
        return schema.series
    return list(dict.fromkeys(one.name.removesuffix(f"{JOIN}{one.quantity}") for one in schema.targets))


def _ids(sheet: Sheet, roles: Roles, values: np.ndarray, reading: Reading) -> Ids:
    """A wide table has no ids, and each of its rows names nothing."""
    if roles.keys:
        ids = read_ids(sheet, roles.keys, in_order=not reading.expected)
        nameless = np.flatnonzero(ids.codes == len(ids.names))
        if len(lost := nameless[np.isfinite(values[nameless]).any(axis=1)]):
            columns = listing([sheet.names[at] for at in roles.keys])
            raise UserError(f"{sheet.place(lost[0])} names no series in {columns}. Fill it in or remove it.")
        if ids.names:
            return ids
    rows = np.zeros(sheet.rows, np.int64)
    if not reading.expected:
        return Ids(rows, [])
    schema = reading.expected.schema
    names = _run_ids(schema, reading)
    if schema.sites and reading.expected.future:
        return Ids(rows + len(names), names)
    if len(names) == 1 and (schema.sites or (reading.hints.series_column and roles.chosen)):
        return Ids(rows, names)  # the run has only one, so the table need not name it
    if schema.sites:
        if not reading.hints.station_column:
            raise UserError(
                "This run forecasts weather stations. Give their files, "
                f"or a table with the columns STATION, DATE, {', '.join(schema.series)}."
            )
        raise UserError("This run forecasts several stations. Name the column of stations with --station-column.")
    return Ids(rows, [])


def _run_columns(ids: Ids, roles: Roles, sheet: Sheet, reading: Reading) -> list[str]:
    """The value columns that a table of the run's known inputs does without."""
    assert reading.expected
    schema = reading.expected.schema
    if not reading.expected.future:
        others = [sheet.names[at] for at in roles.free]
        raise UserError(f"Found no numbers to forecast{' in ' + listing(others) if others else ''}.")
    if schema.sites or not ids.names:
        return schema.series
    return list(dict.fromkeys(target.quantity or "value" for target in schema.targets))


def _repeated_from_another_file(sheet: Sheet, wall: np.ndarray, ids: Ids, values: np.ndarray) -> np.ndarray:
    """The rows that an earlier file has too. Where exports overlap, a sum would count them twice."""
    rows = pd.DataFrame(values).assign(time=wall, id=ids.codes, file=sheet.files)
    alike = list(rows.columns[:-1])
    return (rows.groupby(alike, dropna=False)["file"].transform("min") != rows["file"]).to_numpy()
