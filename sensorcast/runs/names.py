"""The names of a run's files, which are called its parts. The suffix of a name says how the part is stored."""

import re
from fnmatch import fnmatchcase

CHECKSUMS = "checksums.json"
LOCK = ".lock"
LOG = "log.txt"
TENSORBOARD = "tensorboard"

DESCRIPTION = "run.json"
TRAINING = "training.json"
SCORES = "scores.json"
CALIBRATION = "calibration.npz"
PERCENTILES = "percentiles.npy"
GRAPH = "graph.npy"
HISTORY = "history.npy"
HISTORY_TIMES = "history_times.npy"
INPUTS = "history_inputs.npz"
PROFILE = "profile.npz"
REFITTED = "refitted.pt"  # weights trained on every row, which only `predict` uses
REFITTED_CALIBRATION = "refitted_calibration.npz"
MISSES = "misses.npy"  # of the intervals, on the rows that updates have brought
PARTNER = "partner.npz"  # the second run of a blend
UPDATED = "update.json"
FITTED = "fit.json"
CONFIG = "config.py"  # for the user to train from, or to edit
TABLE = "data.parquet"
SPLITS = ("val", "test")


def slug(name: str) -> str:
    """`name` as part of a file's name."""
    return re.sub(r"[^A-Za-z0-9+.-]+", "_", name).strip("._-")[:80] or "model"


def best_checkpoint(model: str, target: str) -> str:
    """The weights of the epoch at which the model named `model` had its best `target` score."""
    return f"{slug(model)}_best_val_{slug(target)}.pt"


def epoch_checkpoint(model: str, epoch: int) -> str:
    """All that resuming the model named `model` after `epoch` needs."""
    return f"{slug(model)}_{epoch:03d}.pt"


def epoch_of(name: str) -> int | None:
    """The epoch of the part `name`, or None if it is no epoch's checkpoint."""
    match = re.fullmatch(r".+_(\d{3,})\.pt", name)
    return int(match[1]) if match and "_best_val_" not in name else None


def metrics(split: str) -> str:
    """The scores of `split`."""
    return f"{split}_metrics.json"


def errors(split: str) -> str:
    """The sums of errors of `split`."""
    return f"{split}_errors.npz"


def examples(split: str) -> str:
    """A few windows, for the report, of `split`."""
    return f"{split}_examples.npz"


def by_lead(split: str) -> str:
    """Each station variable's scores at each lead of `split`."""
    return f"{split}_by_lead.csv"


def results(split: str) -> str:
    """The folder of a split's saved forecasts."""
    return f"{split}_results"


SAVED_ARRAYS = ("prediction", "targets", "targets_mask", "inputs", "site", "origin_time")
SAVED_FORECASTS = tuple(f"{results(split)}/{array}.npy" for split in SPLITS for array in SAVED_ARRAYS)
SCORED = (SCORES, *(kind(split) for split in SPLITS for kind in (metrics, errors, examples, by_lead)), *SAVED_FORECASTS)
# These go when the best weights or the scoring settings change.
FROM_WEIGHTS = (*SCORED, CALIBRATION, REFITTED, REFITTED_CALIBRATION)
FROM_DATA = (HISTORY, HISTORY_TIMES, INPUTS, PROFILE, GRAPH, PERCENTILES)
FROM_FIT = (FITTED, CONFIG, TABLE)
CHECKPOINTS = ("*_best_val_*.pt", "*_[0-9][0-9][0-9]*.pt")


def matches(name: str, patterns: tuple[str, ...]) -> bool:
    """Whether the part `name` fits any of `patterns`."""
    return any(fnmatchcase(name, pattern) for pattern in patterns)
