"""A user's own dataset or scaler class, written for either BasicTS.

Batches are gathered from one record, and a run stores its scaling as a shift and a scale. So each class is called to
find those, and is refused if they would not give exactly what it gives.
"""

import inspect
import logging
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from basicts.data.base_dataset import BasicTSDataset
from basicts.utils import BasicTSMode

from sensorcast.config.schema import Config
from sensorcast.data import names
from sensorcast.data.panel import Panel
from sensorcast.data.statistics import Scaling
from sensorcast.data.task import Task
from sensorcast.datasets.descriptions import TIME_OF_DAY, release_channels, timestamp_channels
from sensorcast.errors import UserError, unknown
from sensorcast.legacy import data, scalers
from sensorcast.legacy.utils import data_called

log = logging.getLogger("sensorcast")
# A subclass of one of our names gets the methods that it expects of its base from the stand-in.
STAND_INS = {
    names.TimeSeriesForecastingDataset: data.TimeSeriesForecastingDataset,
    names.ZScoreScaler: scalers.ZScoreScaler,
    names.MinMaxScaler: scalers.MinMaxScaler,
}
WINDOW_KEYS = {"inputs", "target", "targets", "inputs_timestamps", "targets_timestamps"}
MINUTES_IN_DAY = 1440
PROBES = 9  # values across each series' range at which a scaler is tried
LINEAR_TOLERANCE = 1e-3  # of the range of the scaled values


def _built(section: str, kind: Any, offered: Mapping[str, Any], own: Mapping[str, Any]) -> Any:
    """An instance of `kind`, given its `own` settings and whichever of `offered` it takes."""
    if not isinstance(kind, type):
        raise UserError(f"{section}.TYPE must be a class, not {kind!r}.")
    for ours, stand_in in STAND_INS.items():
        if issubclass(kind, ours):
            kind = type(kind.__name__, (kind, stand_in), {})
    parameters = inspect.signature(kind).parameters.values()
    named = {one.name: one for one in parameters if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)}
    takes_any = any(one.kind is one.VAR_KEYWORD for one in parameters)
    for name in own.keys() - named.keys() if not takes_any else ():
        raise unknown("config key", f"{section}.PARAM.{name}", (f"{section}.PARAM.{one}" for one in named))
    given = {name: value for name, value in offered.items() if takes_any or name in named} | dict(own)
    if missing := [name for name, one in named.items() if name not in given and one.default is one.empty]:
        raise UserError(f"{kind.__name__} needs {', '.join(missing)}. Give each in {section}.PARAM.")
    try:
        return kind(**given)
    except OSError as error:
        raise UserError(f"{kind.__name__} cannot read its data: {error}") from error


class Record(NamedTuple):
    """What the three splits of a dataset class hold, end to end."""

    channels: dict[str, np.ndarray]  # each (step, series or 1)
    minutes: float  # in a step
    edges: tuple[int, int]  # where validation and test start


def _window(kind: type, item: Any, lengths: tuple[int, int]) -> list[np.ndarray]:
    """An item's look-back and horizon joined: its values, and then any timestamps."""
    keys = set(item) if isinstance(item, Mapping) else set()
    if not keys <= WINDOW_KEYS or "inputs" not in keys or not keys & {"target", "targets"}:
        found = ", ".join(sorted(keys - WINDOW_KEYS)) or type(item).__name__
        raise UserError(
            f"{kind.__name__}.__getitem__ gives {found}, and sensorcast can only take a dict of inputs and targets, "
            "with their timestamps. Give further inputs as channels."
        )
    pairs = [(item["inputs"], item["target" if "target" in item else "targets"])]
    if "inputs_timestamps" in item:
        pairs.append((item["inputs_timestamps"], item["targets_timestamps"]))
    for past, future in pairs:
        if (len(past), len(future)) != lengths or past.shape[1:] != future.shape[1:] or past.ndim not in (2, 3):
            raise UserError(
                f"{kind.__name__}.__getitem__ gives shapes {tuple(past.shape)} and {tuple(future.shape)}. sensorcast "
                f"needs {lengths[0]} and {lengths[1]} steps, both of the same series and channels."
            )
    return [np.concatenate([np.asarray(past), np.asarray(future)], dtype=np.float32) for past, future in pairs]


def _stitched(kind: type, dataset: Any, lengths: tuple[int, int]) -> list[np.ndarray]:
    """The record whose sliding windows are the items of `dataset`."""
    if len(dataset) < 1:
        raise UserError(
            f"{kind.__name__} has no window in one of its splits. Shorten the lengths, or change the split."
        )
    window = _window(kind, dataset[0], lengths)
    rows = [list(array) for array in window]
    for number in range(1, len(dataset)):
        earlier = window
        window = _window(kind, dataset[number], lengths)
        for before, now, kept in zip(earlier, window, rows, strict=True):
            if before[1:].tobytes() != now[:-1].tobytes():
                raise UserError(
                    f"{kind.__name__}.__getitem__ cannot be honoured: item {number} is not the one before it moved on "
                    "by a step. Do what is random or particular to a window in the model, or in a runner's hook."
                )
            kept.append(now[-1].copy())
    return [np.stack(kept) for kept in rows]


def read_dataset(config: Config, kind: Any, open_panel: Callable[[], Panel]) -> Record:
    """What the dataset class `kind` gives under `config`. `open_panel` gives the data at the config's `path`."""
    param = config.DATASET.PARAM
    name = param.dataset_name or config.DATASET.NAME
    lengths = param.input_len, param.output_len
    offered = {"dataset_name": name, "input_len": param.input_len, "output_len": param.output_len}
    modes: Any = BasicTSMode.TRAIN, BasicTSMode.VAL, BasicTSMode.TEST
    if not (isinstance(kind, type) and issubclass(kind, BasicTSDataset)):
        modes = "train", "valid", "test"
        offered |= {"train_val_test_ratio": param.train_val_test_ratio, "overlap": bool(param.overlap), "logger": log}
    with data_called(name if param.path else "", open_panel):
        datasets = [_built("DATASET", kind, offered | {"mode": mode}, config.DATASET.OWN) for mode in modes]
        splits = [_stitched(kind, dataset, lengths) for dataset in datasets]
    values, *stamps = (np.concatenate(arrays) for arrays in zip(*splits, strict=True))
    description = dict(getattr(datasets[0], "description", None) or {})
    if values.ndim == 3:
        labels = release_channels(description | {"shape": values.shape})
        channels = {label: values[..., place] for place, label in enumerate(labels)}
    else:
        channels = {"value": values}
    for array in stamps:
        channels |= {label: array[:, [place]] for place, label in enumerate(timestamp_channels({}, array.shape[1]))}
    val = len(splits[0][0])
    return Record(
        channels, description.get("frequency (minutes)") or _minutes(channels), (val, val + len(splits[1][0]))
    )


def _minutes(channels: Mapping[str, np.ndarray]) -> float:
    """The step that the time of day shows. Data with no time of day is taken to be hourly."""
    if TIME_OF_DAY not in channels:
        return 60
    share_of_day = float(np.median(np.diff(channels[TIME_OF_DAY][:, 0]) % 1))
    return MINUTES_IN_DAY / round(1 / share_of_day) if share_of_day else MINUTES_IN_DAY


def fit_scaler(config: Config, kind: Any, task: Task) -> Scaling:
    """The shift and the scale that the scaler class `kind` finds in the training period of `task`."""
    panel = task.panel
    param = config.SCALER.PARAM
    stop = task.scaling_stop
    values = (panel.measured(0, stop).reshape(-1, len(panel.series)) + panel.schema.levels).astype(np.float32)
    offered: dict[str, Any] = {"norm_each_channel": param.norm_each_channel, "rescale": param.rescale}
    fits_later = hasattr(kind, "fit")  # as in BasicTS 1.1. An older one reads its data as it is built
    if not fits_later:
        offered |= {"dataset_name": panel.name, "train_ratio": (stop + 0.5) / panel.steps}
    with data_called(panel.name, lambda: panel):
        scaler = _built("SCALER", kind, offered, config.SCALER.OWN)
    filled = np.where(np.isnan(values), np.nan_to_num(np.nanmean(values, axis=0)), values)
    if fits_later:
        scaler.fit(filled.copy())  # BasicTS's scalers make NaN of a gap

    def through(method: Callable[[torch.Tensor], torch.Tensor], array: np.ndarray) -> np.ndarray:
        tensor = torch.tensor(array[None] if fits_later else array[None, ..., None], dtype=torch.float32)
        return method(tensor).double().numpy().reshape(array.shape)

    low = filled.min(axis=0).astype(float)
    high = np.maximum(filled.max(axis=0), low + np.maximum(np.abs(low), 1) * (filled.max(axis=0) == low))
    probes = np.linspace(low, high, PROBES)
    scaled = through(scaler.transform, probes)
    span = scaled[-1] - scaled[0]
    linear = np.abs(scaled - np.linspace(scaled[0], scaled[-1], PROBES)) <= LINEAR_TOLERANCE * span
    undone = np.abs(through(scaler.inverse_transform, scaled) - probes) <= LINEAR_TOLERANCE * (high - low)
    if not (linear.all() and undone.all() and (span > 0).all()):
        raise UserError(
            f"{kind.__name__}.transform cannot be honoured: a scaler must shift and scale each series, and "
            "inverse_transform must undo that. Do anything else, such as a logarithm, in the model."
        )
    scale = (high - low) / span
    return Scaling(low - scaled[0] * scale, scale)
