"""What `MODEL.PARAM` may say to TSSM and TSSM+. `docs/tssm.md` and `docs/tssm-plus.md` explain each setting.

A stored run names only the settings that its recipe gave, so no default may ever change. The recipes switch on what
is newer than the defaults.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sensorcast.data.shape import Shape
from sensorcast.data.weather import WEATHER, WIND_DIRECTION


@dataclass(frozen=True, kw_only=True)
class DataSettings:
    """What the data fixes."""

    input_len: int
    output_len: int
    num_variables: int
    circular: Sequence[int] = ()  # the variables that are angles
    # For each input, its number of categories, or 0 if it is a number.
    known: Sequence[int] = ()
    past: Sequence[int] = ()
    static: Sequence[int] = ()


def variable_names(shape: Shape) -> list[str]:
    """A stored run whose shape names none had the five weather variables."""
    if shape.variables or not shape.stations:
        return list(shape.variables)
    return [variable.name for variable in WEATHER]


def data_settings(shape: Shape) -> dict[str, Any]:
    preset = [place for place, name in enumerate(variable_names(shape)) if name == WIND_DIRECTION.name]
    return {
        "input_len": shape.input_len,
        "output_len": shape.output_len,
        "num_variables": shape.series,
        "circular": shape.circular or preset,
        "known": shape.known,
        "past": shape.past,
        "static": shape.static,
    }


@dataclass(frozen=True, kw_only=True)
class TSSMSettings(DataSettings):
    dim: int = 32
    states: int = 8
    patch: int = 12  # steps in a token of the finest level. Equation 4 has 1
    levels: int = 2  # each further level doubles the patch
    branches: str = "THV"  # temporal, historical, variable
    shuffle: bool = True
    from_average: bool = False  # forecast the departure from the past years' average
    every_year: bool = True  # in training, every year but the first is a target
    keep_size: bool = False  # the scans' outputs grow with their inputs, as equation 6 needs
    early_position: bool = True  # the historical scan sees a token's position, so windows cannot share its work
    changes: bool = False  # tokens also read each step's change, and an angle as its sine and cosine
    two_way: bool = False  # the variable scan runs both ways
    future_gain: float = 1.0  # scales last year's future, outside the historical scan
    summary: int = 0  # the width of a summary of all variables' last tokens, which the head reads
    year_dropout: float = 0.0  # the share of past years' futures that training hides
    kernel: str = "auto"


@dataclass(frozen=True, kw_only=True)
class TSSMPlusSettings(DataSettings):
    # The data fixes these too.
    variables: Sequence[str] = ()
    seconds: int = 3600  # in a step
    stations: int = 0
    neighbours: int = 0
    fold: Mapping[str, int] = field(default_factory=dict)

    hidden: int = 256
    depth: int = 4
    dropout: float = 0.2
    window: int = 61  # days that the climatology is smoothed over
    anomalies: bool = True
    wind_vector: bool = True
    changes: bool = True
    linear_path: bool = True
    place: bool = True  # position, elevation, identity and local solar time
    fitted_gains: bool = False  # differences are scaled by each variable's usual change, and not by a rule for pressure
    upwind: bool = False  # neighbours are also weighed by where the wind comes from
    daily_cycle: bool = False  # the last days' cycle and the usual one are carried forward, each with a learnt weight
    recent_rows: bool = False  # the mean anomaly of the past rows is an input
    fading: float = 0.0  # the lead, in steps, at which the MLP's say is halved. 0 for never
    new_stations: bool = False  # a station that came after the fit borrows the nearest ones' climatology
    direction: str = "plain"  # the error that a direction's forecast serves: "plain" or "circular"

    scans: bool = True
    scan_share: float = 0.06  # of each training batch that also runs the scans, which cost far more than the MLP
    dim: int = 32
    states: int = 4
    patch: int = 24
    levels: int = 1
    keep_size: bool = False
    kernel: str = "auto"
