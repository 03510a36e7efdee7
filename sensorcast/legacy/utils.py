"""Stands in for `basicts.utils` of BasicTS 0.5. Data comes from our store, so no `data.dat` is needed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sensorcast.data.panel import Panel
from sensorcast.datasets.adjacency import load_adj
from sensorcast.datasets.catalogue import data_dir, get_regular_settings
from sensorcast.datasets.descriptions import CALENDAR_CHANNELS, DAY_OF_WEEK, TIME_OF_DAY
from sensorcast.datasets.foreign import is_foreign
from sensorcast.datasets.opening import channel_names, open_data
from sensorcast.reading.pickles import read_pickle

__all__ = [
    "data_transformation_4_xformer",
    "get_regular_settings",
    "load_adj",
    "load_dataset_data",
    "load_dataset_desc",
    "load_pkl",
]
_own_data: ContextVar[dict[str, Callable[[], Panel]] | None] = ContextVar("own_data", default=None)


@contextmanager
def data_called(name: str, open_panel: Callable[[], Panel]) -> Iterator[None]:
    """Old classes find their data by its name alone. Within this block, `name` stands for what `open_panel` gives."""
    token = _own_data.set({name: open_panel})
    try:
        yield
    finally:
        _own_data.reset(token)


def _opened(name: str) -> tuple[Panel, list[str]]:
    """The data called `name`, and the names of its channels."""
    if open_panel := (_own_data.get() or {}).get(name):
        panel = open_panel()
        return panel, ["value", TIME_OF_DAY, DAY_OF_WEEK, *panel.inputs]
    channels = channel_names(name)
    if not is_foreign(data_dir() / name):  # the old scripts keep one measured channel
        channels = [channels[0], *(channel for channel in channels if channel in CALENDAR_CHANNELS)]
    return open_data(name, channels=channels[1:]), channels


def load_dataset_data(dataset_name: str) -> np.ndarray:
    """The data set called `dataset_name` as (step, series, channel)."""
    panel, channels = _opened(dataset_name)
    fractions = panel.calendar / panel.clock.sizes
    found = {name: values[0] for name, values in panel.inputs.items()}
    found |= {channels[0]: panel.values[0] + panel.schema.levels}
    found |= {TIME_OF_DAY: fractions[:, :1], DAY_OF_WEEK: fractions[:, 1:]}
    return np.stack(np.broadcast_arrays(*(found[name] for name in channels)), axis=-1, dtype=np.float32)


def load_dataset_desc(dataset_name: str) -> dict[str, Any]:
    """What the `desc.json` of the data set called `dataset_name` would say."""
    panel, channels = _opened(dataset_name)
    description = {
        "name": dataset_name,
        "shape": [panel.steps, len(panel.series), len(channels)],
        "num_time_steps": panel.steps,
        "num_nodes": len(panel.series),
        "num_features": len(channels),
        "feature_description": channels,
        "has_graph": panel.graph is not None,
        "frequency (minutes)": panel.clock.seconds // 60 if panel.clock.seconds % 60 == 0 else panel.clock.seconds / 60,
    }
    if dataset_name in (_own_data.get() or {}):
        return description
    return description | {"regular_settings": get_regular_settings(dataset_name)}


def load_pkl(pickle_file: str | Path) -> Any:
    """The arrays and plain values in `pickle_file`. One that would run code is refused."""
    return read_pickle(Path(pickle_file))


def data_transformation_4_xformer(
    history_data: Tensor, future_data: Tensor, start_token_len: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The values and the centred calendar for an encoder, and then for a decoder, of the Informer kind.

    `history_data` and `future_data` are (batch, step, series, channel). The decoder reads the last `start_token_len`
    steps of the history, and then zeros.
    """
    values = history_data[..., 0]
    calendar = torch.cat([history_data, future_data], dim=1)[:, :, 0, 1:] - 0.5
    length = values.shape[1]
    start = max(length - start_token_len, 0)
    decoded = torch.cat([values[:, start:], torch.zeros_like(future_data[..., 0])], dim=1)
    return values, calendar[:, :length], decoded, calendar[:, start:]
