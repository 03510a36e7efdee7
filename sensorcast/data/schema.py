"""What a panel holds: its variables, the names of its sites, and its clock. A run saves it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from sensorcast.data.clock import Clock

Role = Literal["target", "known", "past", "static"]
COORDINATES = ("latitude", "longitude", "elevation")  # static variables, in degrees and metres
FLOAT32_DIGITS_TO_SPARE = 1e4  # a series this many times larger than its usual change is stored from a level


@dataclass(frozen=True)
class Variable:
    """One series that is forecast, or one input.

    A `known` input has values over the horizon, such as a weather forecast. A `past` input stops at the origin, and
    a `static` one never changes.
    """

    name: str
    role: Role = "target"
    quantity: str | None = None  # what it measures. Errors may be averaged only over series of one quantity
    unit: str | None = None
    lowest: float | None = None  # the bounds of what is possible, which no forecast passes
    highest: float | None = None
    circular: bool = False  # an angle in degrees
    categories: tuple[str, ...] = ()  # if it has any, its values are places in this tuple
    markers: tuple[float, ...] = ()  # the numbers that stand for a gap in its files
    level: float = 0.0  # a target's values are stored as differences from this

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Variable":
        sequences = {name: tuple(fields.get(name, ())) for name in ("categories", "markers")}
        return cls(**{**fields, **sequences})

    def to_json(self) -> dict[str, Any]:
        """Defaults are left out, since a table may have 100,000 series."""
        defaults = vars(Variable(""))
        return {name: value for name, value in vars(self).items() if value != defaults[name]} | {"name": self.name}


@dataclass(frozen=True)
class Schema:
    """A *site* is where a sample comes from, and a *series* is one target of it.

    A table of sensors is one unnamed site with a series for each sensor. A set of stations has a named site for each
    station, and its series are the variables that they measure.
    """

    clock: Clock
    targets: tuple[Variable, ...]  # one for each series
    inputs: tuple[Variable, ...] = ()  # known and past
    static: tuple[Variable, ...] = ()
    sites: tuple[str, ...] = ()
    holidays: str | None = None  # a country, or a country and region such as AU-VIC
    whole_number_ids: bool = False  # the sites' names, or else the series', were whole numbers in the user's data

    @cached_property
    def series(self) -> list[str]:
        return [target.name for target in self.targets]

    @cached_property
    def levels(self) -> np.ndarray:
        """(series,) float64."""
        return np.array([target.level for target in self.targets], np.float64)

    @property
    def circular(self) -> list[int]:
        """The places of the series that are angles."""
        return [place for place, target in enumerate(self.targets) if target.circular]

    @property
    def attributes(self) -> tuple[Variable, ...]:
        """The static variables that a model gets as `static`. It gets a site's coordinates apart, and unscaled."""
        return tuple(variable for variable in self.static if not (self.sites and variable.name in COORDINATES))

    def inputs_of(self, role: Role) -> tuple[Variable, ...]:
        return tuple(variable for variable in self.inputs if variable.role == role)

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Schema":
        variables = {name: tuple(map(Variable.from_json, fields[name])) for name in ("targets", "inputs", "static")}
        return cls(**{**fields, **variables, "clock": Clock(**fields["clock"]), "sites": tuple(fields["sites"])})

    def to_json(self) -> dict[str, Any]:
        return {
            "clock": asdict(self.clock),
            "targets": [variable.to_json() for variable in self.targets],
            "inputs": [variable.to_json() for variable in self.inputs],
            "static": [variable.to_json() for variable in self.static],
            "sites": list(self.sites),
            "holidays": self.holidays,
            "whole_number_ids": self.whole_number_ids,
        }


def level_for(values: np.ndarray) -> float:
    """The level from which to store one series: its first value if float32 would blur its changes, and otherwise 0."""
    seen = values[np.isfinite(values)]
    changes = np.abs(np.diff(seen))
    if not len(seen):
        return 0.0
    usual_change = np.median(changes[changes > 0]) if changes.any() else 1.0
    return float(seen[0]) if abs(seen[0]) > FLOAT32_DIGITS_TO_SPARE * usual_change else 0.0
