"""Reading folders that the STID release or BasicTS 1.1 prepared. They are never written to."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sensorcast.data.clock import DAY, Clock
from sensorcast.data.panel import Panel, table_panel
from sensorcast.datasets.calendars import frequency, regular_times
from sensorcast.datasets.catalogue import CATALOGUE
from sensorcast.datasets.channels import with_channels
from sensorcast.datasets.descriptions import (
    BASICTS_DESCRIPTION,
    BASICTS_SPLITS,
    CALENDAR_CHANNELS,
    DAY_OF_WEEK,
    OUR_MARK,
    RELEASE_DATA,
    TIME_OF_DAY,
    is_release_folder,
    read_description,
    release_channels,
    timestamp_channels,
)
from sensorcast.datasets.exports import GRAPH
from sensorcast.datasets.store import read_manifest
from sensorcast.errors import UserError
from sensorcast.reading.graph import read_matrix

A_MONDAY = pd.Timestamp("2001-01-01")

Channels = dict[str, np.ndarray]  # each (step, series), or (step, 1) for the calendar. The target comes first


def is_foreign(folder: Path) -> bool:
    """Whether another program prepared `folder`."""
    if is_release_folder(folder):
        return True
    try:
        return not OUR_MARK.items() <= read_description(folder).items()
    except UserError:
        manifest = read_manifest(folder)
        return (folder / "train_data.npy").exists() and not (manifest and BASICTS_DESCRIPTION in manifest.files)


def foreign_channels(folder: Path) -> list[str]:
    """The names of the channels in `folder`, in its own order."""
    with _reporting(folder):
        description = read_description(folder)
        if is_release_folder(folder):
            return release_channels(description)
        count = description.get("timestamps_shape", [0, 2])[1]
        return ["value", *timestamp_channels(description, count)]


def open_foreign(folder: Path, channels: Sequence[str] = ()) -> Panel:
    """The data in `folder`, with the further `channels` as inputs."""
    with _reporting(folder):
        description = read_description(folder)
        if is_release_folder(folder):
            found = _read_release(folder, description, channels)
        else:
            found = _read_basicts(folder, description)
        panel = panel_from_channels(folder.name, float(description["frequency (minutes)"]), found, channels)
    return replace(panel, graph=read_matrix(folder / GRAPH, panel.series)) if (folder / GRAPH).exists() else panel


def panel_from_channels(name: str, minutes: float, found: Channels, further: Sequence[str]) -> Panel:
    """A panel called `name` with a step of `minutes`. The first of `found` is forecast, and `further` are inputs."""
    values = next(iter(found.values()))
    times, clock, calendar = _place_in_time(name, minutes, len(values), found)
    series = [str(column) for column in range(values.shape[1])]
    panel = table_panel(name, values, times, clock, series, calendar)
    return with_channels(panel, {channel: found[channel] for channel in further})


@contextmanager
def _reporting(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, TypeError, LookupError) as error:
        cause = f"its description lacks {error}" if isinstance(error, KeyError) else error
        maker = "the STID release" if is_release_folder(folder) else "BasicTS"
        raise UserError(
            f"Cannot open {folder}, which {maker} prepared: {cause}. Prepare it again there, or move it away."
        ) from error


def _read_release(folder: Path, description: dict[str, Any], wanted: Sequence[str]) -> Channels:
    steps, series, count = description["shape"]
    step_bytes = series * count * np.dtype(np.float32).itemsize
    size = (folder / RELEASE_DATA).stat().st_size
    if size != steps * step_bytes:
        raise ValueError(
            f"{RELEASE_DATA} has {size:,} bytes, and the shape in its description needs {steps * step_bytes:,}"
        )
    names = release_channels(description)
    measured = [name for name in names if name not in CALENDAR_CHANNELS]
    if not measured:
        raise ValueError("its feature_description names only times")
    found = {name: np.empty((steps, series), np.float32) for name in measured if name in (measured[0], *wanted)}
    found |= {name: np.empty((steps, 1), np.float32) for name in names if name not in measured}
    places = [(array, names.index(name)) for name, array in found.items()]
    timed = [number for number, name in enumerate(names) if name in (TIME_OF_DAY, DAY_OF_WEEK)]
    with (folder / RELEASE_DATA).open("rb") as file:
        for step in range(steps):  # the calendar is repeated for every series, so the file is several times the values
            row = np.frombuffer(file.read(step_bytes), np.float32).reshape(series, count)
            for array, channel in places:
                array[step] = row[: array.shape[1], channel]
            for channel in timed:
                if (row[:, channel] != row[0, channel]).any():
                    raise ValueError(
                        f"channel {channel} differs between series, so it is not the {names[channel]}. "
                        "Its feature_description must name each channel, in order"
                    )
    return found


def _read_basicts(folder: Path, description: dict[str, Any]) -> Channels:
    def joined(kind: str) -> np.ndarray:
        return np.concatenate([np.load(folder / f"{split}_{kind}.npy") for split in BASICTS_SPLITS], dtype=np.float32)

    values = joined("data")
    stamps = joined("timestamps") if (folder / "train_timestamps.npy").exists() else np.empty((len(values), 0))
    if values.ndim != 2 or stamps.ndim != 2:
        raise ValueError(f"its arrays have shapes {values.shape} and {stamps.shape}, and each needs two axes")
    if len({len(values), len(stamps), description.get("shape", values.shape)[0]}) > 1:
        raise ValueError(f"its splits add up to {len(values):,} steps, unlike its timestamps or its description")
    names = timestamp_channels(description, stamps.shape[1])
    return {"value": values} | {name: stamps[:, [column]] for column, name in enumerate(names)}


def _place_in_time(name: str, minutes: float, steps: int, found: Channels) -> tuple[np.ndarray, Clock, np.ndarray]:
    """These folders hold no dates. Keep their calendar, and choose times and a clock that continue it."""
    if not minutes > 0:
        raise ValueError(f"its frequency is {minutes} minutes")
    listed = CATALOGUE.get(name)
    start = pd.Timestamp(listed.start) if listed else A_MONDAY
    clock = Clock(frequency(minutes))
    if clock.seconds > DAY:
        times = regular_times(start, minutes, steps)
        return times, clock, clock.calendar(times)

    slots, weekdays = clock.sizes
    slot = _positions(found, TIME_OF_DAY, slots, otherwise=np.arange(steps))
    weekday = _positions(found, DAY_OF_WEEK, weekdays, otherwise=(np.arange(steps) + slot[0]) // slots)
    first_slot = int(slot[0])
    first_weekday = int(weekday[0])
    midnights = np.flatnonzero(np.diff(weekday)) + 1
    wall_slot = int(-midnights[0] % slots) if len(midnights) else first_slot
    day = start.normalize()
    counts_from_row_0 = listed is not None and listed.from_row == "week"
    if not counts_from_row_0 and day.weekday() != first_weekday:
        day = A_MONDAY + pd.Timedelta(days=first_weekday)
    clock = Clock(
        clock.freq,
        first_slot=(wall_slot - first_slot) % slots,
        first_weekday=(day.weekday() - first_weekday) % weekdays,
    )
    times = regular_times(day + pd.Timedelta(seconds=wall_slot * clock.seconds), minutes, steps)
    return times, clock, np.stack([slot, weekday], axis=1)


def _positions(found: Channels, name: str, size: int, otherwise: np.ndarray) -> np.ndarray:
    """The calendar channel called `name` as whole numbers below `size`."""
    if name not in found:
        return otherwise % size
    stamps = found[name][:, 0]
    if not np.all((stamps >= 0) & (stamps < size)):
        raise ValueError(f"the channel that it calls the {name} has values outside 0 to 1")
    are_fractions = stamps.max() < 1  # early versions wrote whole numbers
    return np.rint(stamps * size if are_fractions else stamps).astype(int) % size
