"""Reading folders that the STID release or BasicTS 1.1 prepared. They are never written to."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sensorcast.data.clock import DAY, Clock
from sensorcast.data.panel import Panel, table_panel
from sensorcast.datasets.basicts_layout import OUR_MARK, SPLITS
from sensorcast.datasets.calendars import frequency, regular_times
from sensorcast.datasets.catalogue import BASICTS_DESCRIPTION, CATALOGUE, RELEASE_DESCRIPTION
from sensorcast.datasets.edges import read_matrix
from sensorcast.datasets.store import GRAPH, read_manifest
from sensorcast.errors import UserError
from sensorcast.files import read_json

RELEASE_DATA = "data.dat"
A_MONDAY = pd.Timestamp("2001-01-01")


def is_release_folder(folder: Path) -> bool:
    return (folder / RELEASE_DATA).exists() or (folder / RELEASE_DESCRIPTION).exists()


def is_foreign(folder: Path) -> bool:
    if is_release_folder(folder):
        return True
    try:
        return not OUR_MARK.items() <= read_json(folder / BASICTS_DESCRIPTION).items()
    except (UserError, AttributeError):
        manifest = read_manifest(folder)
        return (folder / "train_data.npy").exists() and not (manifest and manifest.options.basicts)


def open_foreign(folder: Path) -> Panel:
    release = is_release_folder(folder)
    try:
        description = read_json(folder / (RELEASE_DESCRIPTION if release else BASICTS_DESCRIPTION))
        values, stamps = (_read_release if release else _read_basicts)(folder, description)
        minutes = float(description["frequency (minutes)"])
        times, clock, calendar = _place_in_time(folder.name, minutes, len(values), stamps)
    except (OSError, EOFError, ValueError, TypeError, KeyError) as error:
        cause = f"its description lacks {error}" if isinstance(error, KeyError) else error
        maker = "the STID release" if release else "BasicTS"
        raise UserError(
            f"Cannot open {folder}, which {maker} prepared: {cause}. Prepare it again there, or move it away."
        ) from error
    series = [str(column) for column in range(values.shape[1])]
    graph = read_matrix(folder / GRAPH, series) if (folder / GRAPH).exists() else None
    return table_panel(folder.name, values, times, clock, series, calendar, graph)


def _read_release(folder: Path, description: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    steps, series, channels = description["shape"]
    found, expected = (folder / RELEASE_DATA).stat().st_size, 4 * steps * series * channels
    if found != expected:
        raise ValueError(f"{RELEASE_DATA} has {found:,} bytes, and the shape in its description needs {expected:,}")
    values, stamps = np.empty((steps, series), np.float32), np.empty((steps, channels - 1), np.float32)
    with (folder / RELEASE_DATA).open("rb") as file:
        for step in range(steps):  # the calendar is repeated for every series, so the file is several times the values
            row = np.frombuffer(file.read(4 * series * channels), np.float32).reshape(series, channels)
            values[step], stamps[step] = row[:, 0], row[0, 1:]
    return values, stamps


def _read_basicts(folder: Path, description: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    def joined(kind: str) -> np.ndarray:
        return np.concatenate([np.load(folder / f"{split}_{kind}.npy") for split in SPLITS], dtype=np.float32)

    values = joined("data")
    stamps = joined("timestamps") if (folder / "train_timestamps.npy").exists() else np.empty((len(values), 0))
    if values.ndim != 2 or stamps.ndim != 2:
        raise ValueError(f"its arrays have shapes {values.shape} and {stamps.shape}, and each needs two axes")
    if len({len(values), len(stamps), description.get("shape", values.shape)[0]}) > 1:
        raise ValueError(f"its splits add up to {len(values):,} steps, unlike its timestamps or its description")
    return values, stamps


def _place_in_time(name: str, minutes: float, steps: int, stamps: np.ndarray) -> tuple[np.ndarray, Clock, np.ndarray]:
    """These folders hold no dates. Keep their calendar, and choose times and a clock that continue it."""
    if not minutes > 0:
        raise ValueError(f"its frequency is {minutes} minutes")
    entry, clock = CATALOGUE.get(name), Clock(frequency(minutes))
    start, slots = pd.Timestamp(entry.start) if entry else A_MONDAY, clock.sizes[0]
    if clock.seconds > DAY:
        times = regular_times(start, minutes, steps)
        return times, clock, clock.calendar(times)
    calendar = np.stack([np.arange(steps) % slots, np.arange(steps) // slots % 7], axis=1)
    for column, (stamp, size) in enumerate(zip(stamps.T, clock.sizes, strict=False)):
        if not np.all((stamp >= 0) & (stamp < max(size, 1))):
            raise ValueError("its first two time channels are not the time of day and the day of the week")
        # Early versions wrote whole numbers, later ones fractions.
        calendar[:, column] = np.rint(stamp * (size if stamp.max() < 1 else 1)).astype(int) % size
    first_slot, first_weekday = calendar[0].tolist()
    midnights = np.flatnonzero(np.diff(calendar[:, 1])) + 1
    wall_slot = int(-midnights[0] % slots) if len(midnights) else first_slot
    day = start.normalize()
    if not (entry and entry.from_row == "week") and day.weekday() != first_weekday:
        day = A_MONDAY + pd.Timedelta(days=first_weekday)
    clock = Clock(clock.freq, None, (wall_slot - first_slot) % slots, (day.weekday() - first_weekday) % 7)
    return regular_times(day + pd.Timedelta(seconds=wall_slot * clock.seconds), minutes, steps), clock, calendar
