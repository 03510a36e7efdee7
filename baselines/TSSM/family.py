"""What the core knows of this folder."""

from typing import Any

from sensorcast.data.clock import DAY
from sensorcast.data.shape import Shape
from sensorcast.families import Family

from .recipe import budget, tssm, tssm_plus
from .studies import PUBLISHED, STUDIES


def _years(shape: Shape) -> float:
    return shape.training_steps * shape.seconds / (365 * DAY)


def _tssm(shape: Shape) -> dict[str, Any]:
    yearly = shape.seconds > DAY or _years(shape) >= (1.5 if shape.stations else 5)
    return tssm({"year": min(7, max(1, round(_years(shape)) - 1))} if yearly else {"week": 4})


def _budget(shape: Shape) -> dict[str, Any]:
    """The schedule grows with the station-years that there are to learn from."""
    steps = int(min(2000, max(60, 38 * (max(shape.stations, 1) * _years(shape)) ** 0.5)))
    return {"DATASET.PARAM.input_len": 48, **budget(8, steps, 256, 1), "TRAIN.EARLY_STOPPING_PATIENCE": 3}


FAMILY = Family(
    recipes={"TSSM": _tssm, "TSSM+": lambda shape: tssm_plus()},
    default="TSSM+",
    suits=lambda shape: 2 if shape.stations and _years(shape) >= 1 else 0,  # its climatology needs every season
    budget=_budget,
    figures=f"{__package__}.figures",
    studies=STUDIES,
    published=PUBLISHED,
)
