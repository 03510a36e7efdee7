"""What the core knows of this folder."""

import math
from typing import Any

from sensorcast.data.clock import DAY
from sensorcast.data.shape import Shape
from sensorcast.data.weather import WEATHER
from sensorcast.families import Family, Range

from .loss import balanced_mae
from .recipe import ACROSS_VARIABLES, LOOKBACK, budget, tssm, tssm_plus
from .studies import PUBLISHED, STUDIES

WEEK, YEAR = 7 * DAY, 365 * DAY
MOST_PAST_YEARS = 7
STATION_YEARS_TO_FOLD, TABLE_YEARS_TO_FOLD = 1.5, 5  # with less, TSSM folds by week
MOST_TOKENS = 32  # in a window
FEW_VARIABLES = 16
LONGEST_LOOKBACK = 288  # steps
LEAST_WEATHER_VARIABLES = 2
YEARS_FOR_CLIMATOLOGY = 1  # TSSM+ must have seen every season
STEPS_PER_ROOT_YEAR = 30  # in each epoch, for the square root of the station-years of hourly data
LEAST_STEPS, MOST_STEPS = 40, 2000


def _years(shape: Shape) -> float:
    return shape.training_steps * shape.seconds / YEAR


def _patch(shape: Shape) -> int:
    """A day, or whatever the shortest cycle is, if the look-back holds two."""
    cycle = min(shape.season, shape.input_len // 2)
    return max(cycle, math.ceil((shape.input_len + shape.output_len) / MOST_TOKENS))


def _tssm(shape: Shape) -> dict[str, Any]:
    years = _years(shape)
    fold = {"week": 4}
    if shape.seconds > DAY or years >= (STATION_YEARS_TO_FOLD if shape.stations else TABLE_YEARS_TO_FOLD):
        fold = {"year": min(MOST_PAST_YEARS, max(1, round(years)))}
    if not shape.stations:
        return tssm(fold, patch=_patch(shape))
    across = ACROSS_VARIABLES if shape.series <= FEW_VARIABLES else {}
    return tssm(fold, patch=_patch(shape), **across) | {"TRAIN.LOSS": balanced_mae}


def _tssm_plus(shape: Shape) -> dict[str, Any]:
    return tssm_plus() if shape.seconds <= WEEK else tssm_plus({"year": 1})


def _suits(shape: Shape) -> int:
    """TSSM+ is made for the weather. On stations with other variables, STID+ was as accurate and faster."""
    weather = {variable.name for variable in WEATHER}.intersection(shape.variables)
    is_weather = len(weather) >= LEAST_WEATHER_VARIABLES and shape.seconds < DAY
    return 2 if shape.stations and is_weather and _years(shape) >= YEARS_FOR_CLIMATOLOGY else 0


def _budget(shape: Shape) -> dict[str, Any]:
    """The look-back holds two days, and the schedule grows with the data that there is to learn from."""
    lookback = min(max(LOOKBACK, 2 * DAY // shape.seconds), LONGEST_LOOKBACK, max(1, shape.training_steps // 4))
    years = max(shape.stations, 1) * _years(shape) * min(1, 3600 / shape.seconds)
    steps = int(min(MOST_STEPS, max(LEAST_STEPS, STEPS_PER_ROOT_YEAR * years**0.5)))
    training = budget(epochs=8, steps_per_epoch=steps, batch_size=256, stride=1)
    return {"DATASET.PARAM.input_len": lookback, **training}


FAMILY = Family(
    recipes={"TSSM": _tssm, "TSSM+": _tssm_plus},
    default="TSSM+",
    suits=_suits,
    budget=_budget,
    figures=f"{__package__}.figures",
    studies=STUDIES,
    spaces={
        "TSSM": {
            "TRAIN.OPTIM.PARAM.lr": Range(1e-3, 1.2e-2, log=True),
            "TRAIN.OPTIM.PARAM.weight_decay": Range(0.03, 1.0, log=True),
            "MODEL.PARAM.dim": [32, 64],
            "MODEL.PARAM.levels": Range(1, 2),
            "MODEL.PARAM.year_dropout": Range(0.0, 0.6),
        },
        "TSSM+": {
            "TRAIN.OPTIM.PARAM.lr": Range(5e-4, 5e-3, log=True),
            "TRAIN.OPTIM.PARAM.weight_decay": Range(0.1, 2.0, log=True),
            "MODEL.PARAM.hidden": [128, 256, 384],
            "MODEL.PARAM.depth": Range(2, 5),
            "MODEL.PARAM.dropout": Range(0.05, 0.4),
        },
    },
    published=PUBLISHED,
)
