"""Telling the user, and recording for the run, what each column was taken for."""

import numpy as np

from sensorcast.data.schema import Variable
from sensorcast.reading.context import Reading
from sensorcast.reading.ids import Ids
from sensorcast.reading.names import count, listing
from sensorcast.reading.roles import Roles
from sensorcast.reading.sheet import Sheet
from sensorcast.reading.targets import Targets


def say_what_was_read(
    sheet: Sheet, roles: Roles, ids: Ids, columns: list[str], targets: Targets, inputs: list[Variable], reading: Reading
) -> None:
    """`columns` are the names of the value columns, and `inputs` the known, past and static variables."""
    keys = [sheet.names[at] for at in roles.keys]
    if keys:
        reading.settle(**{"station_column" if roles.stations else "series_column": keys}, value_column=columns)
    if roles.stations:
        named = f", named by {listing(keys)}," if keys else ""
        reading.note(f"{count(len(targets.sites), 'station')}{named} with the variables {listing(columns, 20)}.")
    elif keys:
        series = f"{len(targets.variables):,} series"
        reading.note(f"A long table of {series}, named by {listing(keys)}, with values in {listing(columns, 20)}.")
    else:
        reading.note(f"A wide table of {len(targets.variables):,} series: {listing(targets.members)}.")
    if keys and not reading.expected:
        rows = np.bincount(ids.codes)[: len(ids.names)]
        if rare := [ids.names[at] for at in np.flatnonzero((rows < 3) & (10 * rows < rows.max()))]:
            reading.note(f"These names have only a row or two, and may be misspelt: {listing(rare)}.")
    for role in ("known", "past", "static"):
        if described := [_input_in_words(variable) for variable in inputs if variable.role == role]:
            reading.note(f"{role.title()} inputs: {', '.join(described)}.")
    if reading.options.resample:
        reading.note(f"Each step holds the {reading.options.resample} of its rows.")


def _input_in_words(variable: Variable) -> str:
    return repr(variable.name) + (f" ({len(variable.categories):,} categories)" if variable.categories else "")
