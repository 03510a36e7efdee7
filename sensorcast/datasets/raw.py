"""From a named table's raw files to a checked panel."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from sensorcast.data.panel import Panel, table_panel
from sensorcast.datasets.calendars import regular_times, release_calendar
from sensorcast.datasets.catalogue import SensorSet, raw_dir, sensor_set
from sensorcast.datasets.edges import read_set_graph
from sensorcast.datasets.raw_files import RawFiles, find_raw_files
from sensorcast.errors import UserError
from sensorcast.reading.delimited import read_delimited
from sensorcast.reading.formats import load_sheet
from sensorcast.reading.hdf import read_frame
from sensorcast.reading.header import DATE, NoTableError, kind
from sensorcast.reading.known_formats import whole_rows, without_options
from sensorcast.reading.sheet import Sheet


def read_raw(name: str, raw: RawFiles) -> Panel:
    """The table called `name`, from its `raw` files."""
    listed = sensor_set(name)
    with _reporting(raw.values, listed):
        frame = _read_frame(raw.values, listed).astype(np.float32)
    _check_shape(name, raw.values, frame)
    frame = _in_time_order(name, raw.values, frame)
    if listed.hourly_means_of:
        frame = frame.resample("h", origin="start").mean()
    frame = frame.iloc[: listed.keep]
    times = pd.DatetimeIndex(frame.index).tz_localize(None).to_numpy()
    clock, calendar = release_calendar(listed, times)
    graph, series = read_set_graph(listed, raw, [str(column) for column in frame.columns])
    return table_panel(name, frame.to_numpy(), times, clock, series, calendar, graph)


def read_channels(name: str, wanted: Sequence[str]) -> dict[str, np.ndarray]:
    """Those of `wanted` that the raw file of the table called `name` measures, each (step, series)."""
    listed = sensor_set(name)
    numbers = {channel: number for number, channel in enumerate(listed.channels) if channel in wanted}
    if not numbers:
        return {}
    raw = find_raw_files(name)
    if raw and raw.values.suffix.lower() == ".npz":
        with _reporting(raw.values, listed):
            array = _read_npz(raw.values)
        if array.shape[2] == len(listed.channels):
            return {channel: array[..., number] for channel, number in numbers.items()}
    raise UserError(
        f"The {' and '.join(numbers)} of {name} must come from a file with the channels "
        f"{', '.join(listed.channels)}. Put the official {listed.file} in {raw_dir(name)}."
    )


@contextmanager
def _reporting(path: Path, listed: SensorSet) -> Iterator[None]:
    try:
        yield
    except NoTableError as error:
        raise UserError(f"{error} Replace it with a whole copy of {listed.file}.") from error
    except UserError:
        raise
    except (OSError, EOFError, ValueError, TypeError, zlib.error, zipfile.BadZipFile) as error:
        raise UserError(f"Cannot read {path}: {error}. Replace it with a whole copy of {listed.file}.") from error


def _read_frame(path: Path, listed: SensorSet) -> pd.DataFrame:
    """A column for each series, indexed by the times if the file has any."""
    suffix = path.suffix.lower()
    if suffix == ".npz":
        return pd.DataFrame(_read_npz(path)[..., 0], copy=False)
    if suffix in (".h5", ".hdf5"):
        return read_frame(path)
    with without_options(str(path)):
        if suffix == ".zip":
            return _as_frame(read_delimited(_zip_member(path, listed.file), f"{path}/{listed.file}"))
        return _as_frame(load_sheet(path))


def _as_frame(sheet: Sheet) -> pd.DataFrame:
    """A first column of times and a header are optional. With no header, the series count from 0."""
    sheet = whole_rows(sheet)
    dated = not sheet.is_numeric(0) and kind(str(sheet.column(0).iloc[0])) == DATE
    columns = list(range(1 if dated else 0, len(sheet.names)))
    has_header = sheet.names != [str(column) for column in range(len(sheet.names))]
    values = sheet.matrix(columns)
    while columns and not (has_header and sheet.names[columns[-1]]) and np.isnan(values[:, len(columns) - 1]).all():
        columns.pop()  # from delimiters at the ends of the lines
    names = [sheet.names[column] for column in columns] if has_header else range(len(columns))
    return pd.DataFrame(values[:, : len(columns)], pd.DatetimeIndex(sheet.times(0)) if dated else None, names)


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
    listed = sensor_set(name)
    steps, series = frame.shape
    mend = f"Replace it with a whole copy of {listed.file}. For data of your own, use `sensorcast fit`."
    if series != listed.series:
        raise UserError(f"{path} has {series:,} series, but {name} has {listed.series:,}. {mend}")
    if listed.steps and steps not in (listed.steps, listed.keep):
        raise UserError(f"{path} has {steps:,} steps, but {name} has {listed.steps:,}. {mend}")
    if not np.isfinite(frame.to_numpy()).any():
        raise UserError(f"{path} holds only gaps. {mend}")


def _in_time_order(name: str, path: Path, frame: pd.DataFrame) -> pd.DataFrame:
    """Rows stay as they are where a time is skipped or repeated, as in the STID release."""
    listed = sensor_set(name)
    minutes = listed.hourly_means_of or listed.minutes
    if not isinstance(frame.index, pd.DatetimeIndex):
        if listed.steps is None:
            raise UserError(f"{path} has no times. Each line of {listed.file} must hold a time and a value.")
        frame.index = pd.DatetimeIndex(regular_times(listed.start, minutes, len(frame)))
    if not frame.index.is_monotonic_increasing:
        frame = frame.sort_index(kind="stable")
    step = frame.index.to_series().diff().median() / pd.Timedelta(minutes=1)
    may_be_finer = listed.steps is None  # a reservoir's rows are averaged by the hour, however many there are
    if frame.index.hasnans or not (step <= minutes if may_be_finer else step == minutes):
        raise UserError(
            f"The times in {path} are not {minutes} minutes apart, as those of {name} are. "
            f"Replace it with a whole copy of {listed.file}."
        )
    return frame
