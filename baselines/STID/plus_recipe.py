"""How STID+ is set up for any data. Every choice follows from the step, the horizon and the size of the data."""

import math
from typing import Any

from sensorcast.data.clock import DAY
from sensorcast.data.shape import Shape

from .arch import STIDPlus

YEAR = 365 * DAY
LONGEST_LOOKBACK = 192  # steps. The past rows reach further back
NEIGHBOURS = 4
SERIES_IN_A_WINDOW = 4  # where another config sets the batch size and the number of steps
BATCH_SIZE = 128
EPOCHS = 6
FEWEST_STEPS = 120
MOST_STEPS = 1500
HORIZONS_FOR_AN_IDENTITY = 100  # in a shorter record, a series' identity only learns its values by heart


def past_rows(shape: Shape) -> dict[str, int]:
    """The periods by which the record is folded, and how many rows of each."""
    if shape.seconds < DAY:
        return {"day": 7, "week": 4}
    if shape.seconds == DAY:
        return {"week": 8}
    return {"year": 4} if shape.season > 1 else {}


def lookback(shape: Shape) -> int:
    """Twice the horizon, and two seasons where they are short."""
    if shape.seconds < DAY:
        least = max(24, 2 * min(shape.season, 48))
    else:
        least = 28 if shape.seconds == DAY else max(12, min(2 * shape.season, 52))
    return min(max(2 * shape.output_len, least), LONGEST_LOOKBACK)


def model_settings(shape: Shape) -> dict[str, Any]:
    """The `MODEL.PARAM` that the data does not fix."""
    settings = {
        "width": 96,
        "num_layer": 1,
        "dropout": 0.1,
        "decoder_width": 48,
        "members": 3,
        "window_dropout": 0.3,
        "if_node": shape.training_steps >= HORIZONS_FOR_AN_IDENTITY * shape.output_len,
        "identity_dropout": 0.1,
        "lead_noise": 0.1,
        "upsets": 0.05,
        "training_leads": 12,
        "time_of_year": shape.seconds < YEAR and shape.training_steps * shape.seconds > 1.5 * YEAR,
    }
    # Long steps make short records. These two would blur the effects of the user's own known inputs.
    if shape.seconds >= DAY and len(shape.known) == shape.holidays:
        settings |= {"mixed": 0.7, "generated": 0.15}
    return settings


def plus_recipe(shape: Shape) -> dict[str, Any]:
    """The model, what it reads, and its optimiser."""
    optimiser = {"lr": 0.01, "weight_decay": 0.5} if shape.seconds < DAY else {"lr": 0.006, "weight_decay": 1.0}
    return {
        "DATASET.PARAM.fold": past_rows(shape),
        "DATASET.PARAM.lookback": lookback(shape),
        "DATASET.PARAM.local_clock": True,
        "DATASET.PARAM.null_is_gap": True,
        "DATASET.PARAM.neighbours": 0 if shape.stations else min(NEIGHBOURS, shape.series - 1),
        "MODEL.NAME": "STID+",
        "MODEL.ARCH": STIDPlus,
        "MODEL.PARAM": model_settings(shape),
        "TRAIN.DATA.SERIES": min(SERIES_IN_A_WINDOW, shape.series),
        "TRAIN.OPTIM.TYPE": "AdamW",
        "TRAIN.OPTIM.PARAM": optimiser | {"betas": [0.9, 0.99]},
        "TRAIN.LR_SCHEDULER.TYPE": "WarmupCosine",
        "TRAIN.LR_SCHEDULER.PARAM": {"warmup": 0.05, "floor": 0.05},
        "TRAIN.CLIP_GRAD_PARAM.max_norm": 2.0,
        "TRAIN.EMA": 0.99,
        "TRAIN.HIDE": 0.03,
    }


def plus_budget(shape: Shape) -> dict[str, Any]:
    """How `fit` samples the data, and for how long it trains."""
    values = shape.training_steps * shape.series * max(shape.stations, 1)
    steps_per_root = 7 if shape.seconds < DAY else 2.5
    steps = min(max(steps_per_root * math.sqrt(values), FEWEST_STEPS), MOST_STEPS)
    return {
        "DATASET.PARAM.input_len": 1,  # a window is scored as soon as it has any past
        "TRAIN.NUM_EPOCHS": EPOCHS,
        "TRAIN.STEPS_PER_EPOCH": math.ceil(steps / EPOCHS),
        "TRAIN.DATA.BATCH_SIZE": BATCH_SIZE,
        "TRAIN.DATA.SERIES": 1,
        "TRAIN.DATA.RECENCY": 0.2,
        "TRAIN.EARLY_STOPPING_PATIENCE": 3,
        "TRAIN.REFIT": 0.6,
    }
