"""What a model or a recipe may know about the data before it sees any."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sensorcast.data.holidays import HOLIDAY_INPUTS
from sensorcast.data.schema import Schema, Variable


@dataclass(frozen=True)
class Shape:
    """Its fields go into `run.json` as they are."""

    input_len: int
    output_len: int
    series: int
    slots: int = 24  # the sizes of the two calendar columns
    days: int = 7
    season: int = 24  # steps in the shortest natural cycle
    seconds: int = 3600  # in a step
    training_steps: int = 0
    stations: int = 0  # 0 for a table of sensors
    fold: dict[str, int] = field(default_factory=dict)
    neighbours: int = 0
    # For each input of a role, its number of categories, or 0 if it is a number.
    known: list[int] = field(default_factory=list)
    past: list[int] = field(default_factory=list)
    static: list[int] = field(default_factory=list)
    holidays: int = 0  # how many of the known inputs, at their end, are holidays
    variables: list[str] = field(default_factory=list)  # the series' names, where sites share them
    circular: list[int] = field(default_factory=list)  # the places of the series that are angles


def _category_counts(variables: Sequence[Variable]) -> list[int]:
    return [len(variable.categories) for variable in variables]


def shape_of(
    schema: Schema,
    input_len: int,
    output_len: int,
    training_steps: int,
    fold: dict[str, int] | None = None,
    neighbours: int = 0,
) -> Shape:
    """The shape of windows of these lengths, cut from data that has `schema`."""
    slots, days = schema.clock.sizes
    holidays = [0] * len(HOLIDAY_INPUTS) if schema.holidays else []
    return Shape(
        input_len=input_len,
        output_len=output_len,
        series=len(schema.targets),
        slots=slots,
        days=days,
        season=schema.clock.season,
        seconds=schema.clock.seconds,
        training_steps=training_steps,
        stations=len(schema.sites),
        fold=fold or {},
        neighbours=neighbours,
        known=_category_counts(schema.inputs_of("known")) + holidays,
        holidays=len(holidays),
        past=_category_counts(schema.inputs_of("past")),
        static=_category_counts(schema.attributes),
        variables=schema.series if schema.sites else [],
        circular=schema.circular,
    )
