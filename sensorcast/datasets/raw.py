"""From a set's raw files to a checked panel."""

import csv
import gzip
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from sensorcast.data.panel import Panel, table_panel
from sensorcast.datasets.calendars import regular_times, release_calendar
from sensorcast.datasets.catalogue import CATALOGUE, SensorSet, raw_dir
from sensorcast.datasets.edges import read_graph
from sensorcast.datasets.raw_files import RawFiles, find_raw_files
from sensorcast.datasets.text import read_text_table
from sensorcast.errors import UserError
from sensorcast.reading.hdf import read_frame

UNREADABLE = (OSError, EOFError, ValueError, TypeError, csv.Error, zlib.error, zipfile.BadZipFile)


def read_raw(name: str, sources: RawFiles) -> Panel:
    entry, path = CATALOGUE[name], sources.values
    try:
        frame = _read_frame(path, entry).astype(np.float32)
    except UserError:
        raise
    except UNREADABLE as error:
        raise UserError(f"Cannot read {path}: {error}. Replace it with a whole copy of {entry.file}.") from error
    _check_shape(name, path, frame)
    frame = _in_time_order(name, path, frame)
    if entry.hourly_means_of:
        frame = frame.resample("h", origin="start").mean()
    frame = frame.iloc[: entry.keep]
    times, series = frame.index.tz_localize(None).to_numpy(), [str(column) for column in frame.columns]
    clock, calendar = release_calendar(entry, times)
    graph, series = read_graph(entry, sources, series)
    return table_panel(name, frame.to_numpy(), times, clock, series, calendar, graph)


def _read_frame(path: Path, entry: SensorSet) -> pd.DataFrame:
    suffix = path.suffix.lower()
    if suffix == ".npz":
        return pd.DataFrame(_read_npz(path)[..., 0], copy=False)
    if suffix in (".h5", ".hdf5"):
        return read_frame(path)
    data = _zip_member(path, entry.file) if suffix == ".zip" else path.read_bytes()
    # Browsers unpack a download and keep its name, so the content decides.
    return read_text_table(gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data)


def read_channels(name: str, wanted: Sequence[str]) -> dict[str, np.ndarray]:
    """Those of `wanted` that the raw file of the table called `name` measures, each (step, series)."""
    listed = CATALOGUE[name]
    numbers = {channel: number for number, channel in enumerate(listed.channels) if channel in wanted}
    if not numbers:
        return {}
    raw = find_raw_files(name)
    array = _read_npz(raw.values) if raw and raw.values.suffix.lower() == ".npz" else None
    if array is None or array.shape[2] != len(listed.channels):
        raise UserError(
            f"The {' and '.join(numbers)} of {name} must come from a file with the channels "
            f"{', '.join(listed.channels)}. Put the official {listed.file} in {raw_dir(name)}."
        )
    return {channel: array[..., number] for channel, number in numbers.items()}


def _read_npz(path: Path) -> np.ndarray:
    """(step, series, channel)."""
    with zipfile.ZipFile(path) as archive:
        members = archive.namelist()
        if "data.npy" not in members and len(members) != 1:
            raise ValueError("it has no array named 'data'")
        with archive.open("data.npy" if "data.npy" in members else members[0]) as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
    if array.ndim not in (2, 3):
        raise ValueError(f"its shape is {array.shape}, not (steps, series) or (steps, series, channels)")
    return np.atleast_3d(array)


def _zip_member(path: Path, file: str) -> bytes:
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if PurePosixPath(member).name.lower() == file.lower():
                return archive.read(member)
    raise ValueError(f"it holds no {file}")


def _check_shape(name: str, path: Path, frame: pd.DataFrame) -> None:
    entry, (steps, series) = CATALOGUE[name], frame.shape
    mend = f"Replace it with a whole copy of {entry.file}. For data of your own, use `sensorcast fit`."
    if series != entry.series:
        raise UserError(f"{path} has {series:,} series, but {name} has {entry.series:,}. {mend}")
    if entry.steps and steps not in (entry.steps, entry.keep):
        raise UserError(f"{path} has {steps:,} steps, but {name} has {entry.steps:,}. {mend}")
    if not np.isfinite(frame.to_numpy()).any():
        raise UserError(f"{path} holds only gaps. {mend}")


def _in_time_order(name: str, path: Path, frame: pd.DataFrame) -> pd.DataFrame:
    """Rows stay as they are where a time is skipped or repeated, as in the STID release."""
    entry = CATALOGUE[name]
    minutes = entry.hourly_means_of or entry.minutes
    if not isinstance(frame.index, pd.DatetimeIndex):
        if entry.steps is None:
            raise UserError(f"{path} has no times. Each line of {entry.file} must hold a time and a value.")
        frame.index = pd.DatetimeIndex(regular_times(entry.start, minutes, len(frame)))
    if not frame.index.is_monotonic_increasing:
        frame = frame.sort_index(kind="stable")
    step = frame.index.to_series().diff().median() / pd.Timedelta(minutes=1)
    if frame.index.hasnans or not (step <= minutes if entry.steps is None else step == minutes):
        raise UserError(
            f"The times in {path} are not {minutes} minutes apart, as those of {name} are. "
            f"Replace it with a whole copy of {entry.file}."
        )
    return frame
