"""Every config key, with its rule and default. Inside the package a config is one flat dict of dotted keys."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from numbers import Real
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from easydict import EasyDict

from sensorcast.errors import UserError, unknown

Config = dict[str, Any]


class Rule(NamedTuple):
    holds: Callable[[Any], bool]
    words: str


def one_of(*choices: Any) -> Rule:
    def holds(value: Any) -> bool:
        return any(isinstance(value, type(choice)) and value == choice for choice in choices)

    return Rule(holds, "one of " + ", ".join(map(repr, choices)))


def list_of(rule: Rule) -> Rule:
    return Rule(lambda v: isinstance(v, list | tuple) and all(map(rule.holds, v)), f"a list, each {rule.words}")


def optional(rule: Rule) -> Rule:
    return Rule(lambda value: value is None or rule.holds(value), rule.words)


ANY = Rule(lambda value: True, "anything")
TEXT = Rule(lambda value: isinstance(value, str | PathLike), "text")
FLAG = Rule(one_of(True, False, 0, 1).holds, "True or False")
NUMBER = Rule(lambda value: isinstance(value, Real) and not isinstance(value, bool), "a number")
WHOLE = Rule(lambda v: NUMBER.holds(v) and isinstance(v, int) and 0 <= v < 2**31, "a whole number of 0 or more")
COUNT = Rule(lambda value: WHOLE.holds(value) and value > 0, "a whole number of 1 or more")
POSITIVE = Rule(lambda value: NUMBER.holds(value) and 0 < value < math.inf, "a number above 0")
SHARE = Rule(lambda value: NUMBER.holds(value) and 0 <= value < 1, "a number from 0 to below 1")
CODE = Rule(lambda value: callable(value) or isinstance(value, str), "a class or function, or its name")
TABLE = Rule(lambda value: isinstance(value, Mapping), "a dict")  # open: its own keys are checked where it is used
REQUIRED = object()
# Older configs have these. Batches are gathered whole and gradients are shared by hand, so they change nothing.
IGNORED = {
    "MODEL.DDP_FIND_UNUSED_PARAMETERS": False,
    **{
        f"{split}.DATA.{key}": None
        for split in ("TRAIN", "VAL", "TEST")
        for key in ("NUM_WORKERS", "PIN_MEMORY", "PREFETCH")
    },
}

KEYS: dict[str, tuple[Rule, Any]] = {
    "DESCRIPTION": (TEXT, ""),
    "GPU_NUM": (WHOLE, 1),
    "RUNNER": (CODE, "sensorcast.runners:SimpleTimeSeriesForecastingRunner"),
    "ENV.SEED": (WHOLE, 1),
    "ENV.TF32": (FLAG, False),
    "ENV.DETERMINISTIC": (FLAG, False),
    "ENV.CUDNN.ENABLED": (FLAG, True),
    "ENV.CUDNN.BENCHMARK": (FLAG, False),
    "ENV.CUDNN.DETERMINISTIC": (FLAG, True),
    "DATASET.NAME": (TEXT, REQUIRED),
    "DATASET.TYPE": (CODE, "sensorcast.data:TimeSeriesForecastingDataset"),
    "DATASET.PARAM.dataset_name": (optional(TEXT), None),
    "DATASET.PARAM.path": (optional(TEXT), None),
    "DATASET.PARAM.read": (TABLE, {}),
    "DATASET.PARAM.input_len": (COUNT, REQUIRED),
    "DATASET.PARAM.output_len": (COUNT, REQUIRED),
    "DATASET.PARAM.lookback": (optional(COUNT), None),
    "DATASET.PARAM.train_val_test_ratio": (list_of(POSITIVE), [0.6, 0.2, 0.2]),
    "DATASET.PARAM.split_dates": (optional(list_of(ANY)), None),
    "DATASET.PARAM.overlap": (one_of(True, False, "inputs", "windows"), True),
    "DATASET.PARAM.history_start": (ANY, None),
    "DATASET.PARAM.fold": (TABLE, {}),
    "DATASET.PARAM.stack": (FLAG, False),
    "DATASET.PARAM.neighbours": (WHOLE, 0),
    "DATASET.PARAM.null_is_gap": (FLAG, False),
    "DATASET.PARAM.local_clock": (FLAG, False),
    "DATASET.PARAM.floor": (FLAG, False),
    "DATASET.PARAM.stations": (ANY, None),
    "DATASET.PARAM.count": (ANY, None),
    "DATASET.PARAM.box": (ANY, None),
    "DATASET.PARAM.protocol": (one_of("observed", "official"), "observed"),
    "SCALER.TYPE": (optional(CODE), None),
    "SCALER.PARAM.dataset_name": (optional(TEXT), None),
    "SCALER.PARAM.train_ratio": (optional(POSITIVE), None),
    "SCALER.PARAM.norm_each_channel": (FLAG, True),
    "SCALER.PARAM.rescale": (FLAG, False),
    "MODEL.NAME": (optional(TEXT), None),
    "MODEL.ARCH": (CODE, REQUIRED),
    "MODEL.PARAM": (TABLE, {}),
    "MODEL.FORWARD_FEATURES": (optional(list_of(one_of(0, 1, 2))), None),
    "MODEL.TARGET_FEATURES": (one_of(None, [0], (0,)), [0]),
    "MODEL.SETUP_GRAPH": (FLAG, False),
    "METRICS.FUNCS": (TABLE, {"MAE": "MAE", "RMSE": "RMSE"}),
    "METRICS.TARGET": (TEXT, "MAE"),
    "METRICS.BEST": (one_of("min", "max"), "min"),
    "METRICS.NULL_VAL": (optional(NUMBER), None),
    "TRAIN.NUM_EPOCHS": (COUNT, 100),
    "TRAIN.STEPS_PER_EPOCH": (optional(COUNT), None),
    "TRAIN.CKPT_SAVE_DIR": (optional(TEXT), None),
    "TRAIN.FINETUNE_FROM": (optional(TEXT), None),
    "TRAIN.LOSS": (CODE, "MAE"),
    "TRAIN.OPTIM.TYPE": (CODE, "Adam"),
    "TRAIN.OPTIM.PARAM": (TABLE, {}),
    "TRAIN.LR_SCHEDULER.TYPE": (optional(CODE), None),
    "TRAIN.LR_SCHEDULER.PARAM": (TABLE, {}),
    "TRAIN.CLIP_GRAD_PARAM.max_norm": (optional(POSITIVE), None),
    "TRAIN.EARLY_STOPPING_PATIENCE": (optional(COUNT), None),
    "TRAIN.CL.WARM_EPOCHS": (WHOLE, 0),
    "TRAIN.CL.CL_EPOCHS": (optional(COUNT), None),
    "TRAIN.CL.PREDICTION_LENGTH": (optional(COUNT), None),
    "TRAIN.CL.STEP_SIZE": (COUNT, 1),
    "TRAIN.CALLBACKS": (list_of(ANY), []),
    "TRAIN.PRECISION": (one_of("auto", "float32", "bfloat16"), "auto"),
    "TRAIN.CUDA_GRAPH": (FLAG, False),
    "TRAIN.EMA": (SHARE, 0),
    "TRAIN.HIDE": (SHARE, 0),
    "TRAIN.DATA.BATCH_SIZE": (COUNT, 64),
    "TRAIN.DATA.SHUFFLE": (FLAG, True),
    "TRAIN.DATA.SERIES": (optional(COUNT), None),
    "TRAIN.DATA.RECENCY": (SHARE, 0),
    "TRAIN.REFIT": (optional(POSITIVE), None),
    "VAL.INTERVAL": (COUNT, 1),
    "VAL.STRIDE": (COUNT, 1),
    "VAL.DATA.BATCH_SIZE": (COUNT, 64),
    "TEST.INTERVAL": (optional(COUNT), None),
    "TEST.STRIDE": (COUNT, 1),
    "TEST.DATA.BATCH_SIZE": (COUNT, 64),
    "EVAL.HORIZONS": (optional(list_of(COUNT)), None),
    "EVAL.USE_GPU": (FLAG, True),
    "EVAL.SAVE_RESULTS": (FLAG, False),
    "EVAL.SPLITS": (optional(list_of(one_of("val", "test"))), None),
    "EVAL.HIDE": (SHARE, 0),
    "EVAL.ROUNDS": (COUNT, 1),
    "EVAL.MEMBERS": (COUNT, 1),
    **{key: (ANY, value) for key, value in IGNORED.items()},
}
SECTIONS = {key[:at] for key in KEYS for at, letter in enumerate(key) if letter == "."}


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Config:
    flat: Config = {}
    for name, value in tree.items():
        key = f"{prefix}{name}"
        if key in KEYS:
            flat[key] = dict(value) if KEYS[key][0] is TABLE and TABLE.holds(value) else value
        elif key not in SECTIONS:
            raise unknown("config key", key, [*KEYS, *SECTIONS])
        elif value is None:  # a section that is switched off
            flat |= {inner: KEYS[inner][1] for inner in KEYS if inner.startswith(f"{key}.")}
        elif isinstance(value, Mapping):
            flat |= flatten(value, f"{key}.")
        else:
            raise UserError(f"{key} must be a dict of settings, not {value!r}.")
    return flat


def nested(flat: Mapping[str, Any]) -> Any:
    """The form that a config file's `CFG` has, with attribute access."""
    tree: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, name = key.split(".")
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
        branch[name] = value
    return EasyDict(tree)


def plain(value: Any) -> Any:
    """`value` with Python's own numbers and dicts. A checkpoint that held NumPy's or EasyDict could not be opened."""
    if isinstance(value, np.number | np.bool_):
        return value.item()
    if type(value) in (dict, EasyDict, Counter):  # MultiStepLR counts its milestones
        items = {plain(key): plain(item) for key, item in value.items()}
        return Counter(items) if type(value) is Counter else items
    return type(value)(map(plain, value)) if type(value) in (list, tuple) else value


def completed(flat: Config) -> Config:
    """`flat` with its defaults, checked."""
    config = {key: plain(flat.get(key, default)) for key, (_, default) in KEYS.items()} | IGNORED
    if config["DATASET.NAME"] is REQUIRED and config["DATASET.PARAM.dataset_name"]:
        config["DATASET.NAME"] = config["DATASET.PARAM.dataset_name"]
    for key, value in config.items():
        if value is REQUIRED:
            raise UserError(f"The config lacks {key}. Add it.")
        if not KEYS[key][0].holds(value):
            raise UserError(f"{key} must be {KEYS[key][0].words}, not {value!r}.")
    if config["METRICS.NULL_VAL"] is not None and math.isnan(config["METRICS.NULL_VAL"]):
        config["METRICS.NULL_VAL"] = None  # NaN is always a gap
    _check_together(config)
    return config


def _check_together(config: Config) -> None:
    ratios = config["DATASET.PARAM.train_val_test_ratio"]
    if len(ratios) != 3 or abs(sum(ratios) - 1) > 1e-6:
        raise UserError(f"DATASET.PARAM.train_val_test_ratio must be three shares that add up to 1, not {ratios}.")
    longest, length = max(config["EVAL.HORIZONS"] or [0]), config["DATASET.PARAM.output_len"] * config["EVAL.ROUNDS"]
    if longest > length:
        raise UserError(f"EVAL.HORIZONS asks for step {longest}, past the output length of {length}. Lower it.")
    if taken := sorted(config["METRICS.FUNCS"].keys() & {"loss", "time"}):
        raise UserError(f"METRICS.FUNCS.{taken[0]} has the name of one of the runner's own meters. Rename it.")
    if config["METRICS.TARGET"] not in (*config["METRICS.FUNCS"], "loss"):
        raise unknown("METRICS.TARGET", config["METRICS.TARGET"], [*config["METRICS.FUNCS"], "loss"])
    if config["EVAL.SPLITS"] is not None and not config["EVAL.SPLITS"]:
        raise UserError("EVAL.SPLITS is empty. Name 'val', 'test' or both.")
    for period, rows in config["DATASET.PARAM.fold"].items():
        if not COUNT.holds(rows):
            raise UserError(f"DATASET.PARAM.fold.{period} must be {COUNT.words}, not {rows!r}.")
    for key in ("EVAL.MEMBERS", "DATASET.PARAM.stack"):
        if config[key] != KEYS[key][1] and len(config["DATASET.PARAM.fold"]) != 1:
            raise UserError(f"{key} needs history folded by one period, such as DATASET.PARAM.fold={{'year': 7}}.")
