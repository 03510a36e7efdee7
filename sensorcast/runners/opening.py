"""Opening the data that a config names, with the channels that its model reads and the split of its dataset class."""

import inspect
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from basicts.data import BasicTSForecastingDataset

from sensorcast.config.code import resolve
from sensorcast.config.schema import Config
from sensorcast.data.names import TimeSeriesForecastingDataset
from sensorcast.data.panel import Panel
from sensorcast.datasets.catalogue import STATION_SETS
from sensorcast.datasets.descriptions import DAY_OF_WEEK, TIME_OF_DAY
from sensorcast.datasets.foreign import panel_from_channels
from sensorcast.datasets.opening import Selection, channel_names, open_data
from sensorcast.errors import UserError
from sensorcast.legacy import data as old_data
from sensorcast.models.channels import USUAL_CHANNELS
from sensorcast.reading.options import read_options
from sensorcast.reading.panels import read_panel
from sensorcast.runs.identity import digest

log = logging.getLogger("sensorcast")
CALENDAR = (TIME_OF_DAY, DAY_OF_WEEK)


@dataclass(frozen=True, kw_only=True)
class DescribedPanel(Panel):
    """A panel from a source that has its own order of channels, and perhaps its own split."""

    channels: Sequence[str]  # what FORWARD_FEATURES counts through, as far as it is loaded
    edges: tuple[int, int] | None = None  # where validation and test start. No window crosses one


def _reads_channels(config: Config) -> bool:
    """Whether `FORWARD_FEATURES` counts through the data's own channels. For a newer model, 0 to 2 say nothing."""
    features = config.MODEL.FORWARD_FEATURES
    if not features:
        return False
    forward = getattr(resolve(config.MODEL.ARCH), "forward", None)
    older = forward is not None and "inputs" not in inspect.signature(forward).parameters
    return older or max(features) >= USUAL_CHANNELS


def _wanted(config: Config, offered: Sequence[str]) -> list[str]:
    """The channels among `offered` to load, from the first to the last that the model reads."""
    features = config.MODEL.FORWARD_FEATURES
    if not features or not _reads_channels(config):
        return [offered[0], *CALENDAR]
    offered = [*offered, *(name for name in CALENDAR if name not in offered)]
    if max(features) >= len(offered):
        known = ", ".join(f"{place} ({name})" for place, name in enumerate(offered))
        raise UserError(f"MODEL.FORWARD_FEATURES asks for channel {max(features)}, and the data has {known}.")
    return offered[: max(*features, *map(offered.index, CALENDAR)) + 1]


def panel_key(config: Config) -> str:
    """Equal for two configs only if `open_panel` gives both the same."""
    settings = config.shaping("data")
    if _reads_channels(config):
        settings["features"] = config.MODEL.FORWARD_FEATURES
    if not _is_stock(config):
        settings |= {key: value for key, value in config.items() if key.startswith("DATASET.")}
    return digest(settings)


def _is_stock(config: Config) -> bool:
    stock = (TimeSeriesForecastingDataset, old_data.TimeSeriesForecastingDataset, BasicTSForecastingDataset)
    return resolve(config.DATASET.TYPE) in stock and not config.DATASET.OWN


def as_first_read(config: Config, panel: Panel, fingerprint: str | None) -> Panel:
    """The `panel` of `config`, or the same file read as for format 1 if that is what has the stored `fingerprint`."""
    param = config.DATASET.PARAM
    if (
        fingerprint in (None, panel.fingerprint)
        or not param.path
        or not Path(param.path).exists()
        or panel.schema.sites
    ):
        return panel
    earlier = read_panel(Path(param.path), read_options(param.read), panel.name, levels=False).panel
    return earlier if earlier.fingerprint == fingerprint else panel


def open_panel(config: Config) -> Panel:
    """The data of `config`, downloaded and prepared first if need be."""
    param = config.DATASET.PARAM
    name = param.dataset_name or config.DATASET.NAME
    selection = Selection(param.stations, param.count, param.box)
    opened = partial(open_data, name, param.path, options=read_options(param.read), selection=selection)
    if not _is_stock(config):
        from sensorcast.legacy.own_classes import read_dataset

        record = read_dataset(config, resolve(config.DATASET.TYPE), cache(opened))
        channels = _wanted(config, list(record.channels))
        further = [channel for channel in channels[1:] if channel not in CALENDAR]
        panel = panel_from_channels(name, record.minutes, record.channels, further)
        return DescribedPanel(**vars(panel), channels=channels, edges=record.edges)
    panel = opened()
    if param.path or name in STATION_SETS or not _reads_channels(config):
        return panel
    channels = _wanted(config, channel_names(name))
    if list(channels[1:]) == list(CALENDAR):
        return panel
    read = [channels[feature] for feature in config.MODEL.FORWARD_FEATURES or ()]
    log.info("The model reads these channels: %s.", ", ".join(read))
    # The fingerprint stays that of the targets, so that models which read other channels can be ranked together.
    panel = replace(opened(channels=channels[1:]), fingerprint=panel.fingerprint)
    return DescribedPanel(**vars(panel), channels=channels)


def channel_order(panel: Panel) -> list[int]:
    """For each channel that `FORWARD_FEATURES` can name, its place in the order of `models/channels.py`."""
    inputs = [one.name for one in (*panel.schema.inputs_of("known"), *panel.schema.inputs_of("past"))]
    if not isinstance(panel, DescribedPanel):
        return list(range(USUAL_CHANNELS + len(inputs)))
    ours = [panel.channels[0], *CALENDAR, *inputs]
    return [ours.index(channel) for channel in panel.channels]


def with_own_split(config: Config, panel: Panel) -> Config:
    """`config`, with the split that its dataset class would make of `panel`."""
    param = config.DATASET.PARAM
    kind = resolve(config.DATASET.TYPE)
    if isinstance(panel, DescribedPanel) and panel.edges:
        if param.split_dates:
            raise UserError(f"{kind.__name__} makes its own split, so DATASET.PARAM.split_dates cannot. Remove it.")
        val, test = panel.edges
        config = config | {"DATASET.PARAM.overlap": False, "SCALER.PARAM.train_ratio": None}
    elif kind is old_data.TimeSeriesForecastingDataset and param.overlap != "windows":
        val, test = old_data.split_edges(panel.steps, param.train_val_test_ratio)
    else:
        return config | {"DATASET.PARAM.overlap": False} if kind is BasicTSForecastingDataset else config
    # A quarter of a step more, since shares are rounded down to whole steps.
    lengths = val + 0.25, test - val + 0.25, panel.steps - test - 0.5
    return config | {"DATASET.PARAM.train_val_test_ratio": [length / panel.steps for length in lengths]}
