"""What role each column of the data had in a run."""

from sensorcast.data.schema import Variable
from sensorcast.reading.names import count, listing
from sensorcast.reporting.blocks import Table
from sensorcast.reporting.curves import quantities
from sensorcast.reporting.labels import with_unit
from sensorcast.runs import Run, names

MOST_LISTED = 12
KEYS = {"time_column": "The time", "series_column": "Names the series", "station_column": "Names the station"}
ROLES = {
    "known": "Known input: read over the look-back and the horizon",
    "past": "Past input: read over the look-back only",
    "static": "Static: never changes",
}


def _input_row(variable: Variable) -> list[str]:
    kind = f"Categories: {listing(variable.categories)}" if variable.categories else "Numbers"
    return [with_unit(variable.name, variable), ROLES[variable.role], kind]


def _target_rows(run: Run) -> list[list[str]]:
    schema = run.schema
    groups = quantities(schema)
    if len(groups) > MOST_LISTED:
        return [[listing(list(groups), 3), "Forecast", count(len(groups), "column")]]
    if schema.sites:
        return [[with_unit(one.name, one), "Forecast", count(len(schema.sites), "station")] for one in schema.targets]
    return [[label, "Forecast", f"{len(places):,} series"] for label, places in groups.items()]


def column_roles(run: Run) -> list[Table]:
    """A table of them, if `run` was fitted to a user's data or has inputs."""
    schema = run.schema
    if not (run.has(names.FITTED) or schema.inputs or schema.attributes or schema.holidays):
        return []
    reading = run.get(names.FITTED, {}).get("reading", {})
    body = [[reading[option], role, ""] for option, role in KEYS.items() if reading.get(option)]
    body += _target_rows(run)
    body += [_input_row(variable) for variable in (*schema.inputs, *schema.static)]
    if schema.holidays:
        body.append([f"Holidays of {schema.holidays}", ROLES["known"], "From the calendar"])
    return [Table("The role of each column", ["Column", "Role", "Holds"], body, numeric=False)]
