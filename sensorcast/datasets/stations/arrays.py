"""A folder of `.npy` files that holds stations by (station, year, hour, variable), filled one station at a time."""

import math
import os
import secrets
from contextlib import suppress
from pathlib import Path

import numpy as np

from sensorcast.data.panel import Panel
from sensorcast.files import make_folder, read_json, write_json
from sensorcast.reading.stations.panel import FACTS, Listed, StationYears, folded_panel
from sensorcast.reading.stations.record import VARIABLES, Record

FOLDERS = "grid-" + "[0-9a-f]" * 8
AXES = "layout.json"
VALUES = "values.npy"
OBSERVED = "observed.npy"
STATIONS = "stations.npy"  # each one's FACTS
COORDINATES = "coordinates.npy"
THRESHOLDS = "official_thresholds.npy"


class StationArrays:
    """The arrays in `folder`. Stations go in and out by file position, since mapped pages would count as our memory."""

    def __init__(self, folder: Path) -> None:
        saved = read_json(folder / AXES)
        self.folder = folder
        self.axes = StationYears(saved["ids"], range(*saved["years"]), saved["training_stop"])
        self.sites = {station: site for site, station in enumerate(self.axes.ids)}
        mapped = {file: np.load(folder / file, mmap_mode="r") for file in (VALUES, OBSERVED, STATIONS)}
        self._headers = {file: (array.offset, array.dtype, array.shape[1:]) for file, array in mapped.items()}

    @classmethod
    def create(cls, store: Path, axes: StationYears) -> "StationArrays":
        """Empty arrays along `axes`, in a new folder of `store`."""
        folder = make_folder(store / f"grid-{secrets.token_hex(4)}")
        years = [axes.years.start, axes.years.stop]
        write_json(folder / AXES, {"ids": axes.ids, "years": years, "training_stop": axes.training_stop})
        np.lib.format.open_memmap(folder / VALUES, "w+", np.float32, axes.shape)
        np.lib.format.open_memmap(folder / OBSERVED, "w+", np.bool_, axes.shape)
        np.lib.format.open_memmap(folder / STATIONS, "w+", FACTS, (len(axes.ids),))
        return cls(folder)

    @property
    def finished(self) -> bool:
        """Finished arrays are never written again: another process may be training on them."""
        return (self.folder / COORDINATES).exists()

    def put(self, station: str, record: Record, facts: np.ndarray) -> None:
        """Write the `record` and the `facts` of `station`."""
        values, observed = self.axes.lay_out(record)
        # The facts go last, because they say that the station is done.
        for file, array in ((VALUES, values), (OBSERVED, observed), (STATIONS, facts)):
            offset, _, _ = self._headers[file]
            with (self.folder / file).open("r+b") as stream:
                stream.seek(offset + self.sites[station] * array.nbytes)
                stream.write(array.reshape(-1).view(np.uint8).data)

    def get(self, station: str, stamp: bytes) -> Record | None:
        """The record of `station`, if it was read from files with this `stamp` and reached the disk whole."""
        if station not in self.sites:
            return None
        (facts,) = self._read(STATIONS, station)
        if facts["stamp"] != stamp:
            return None
        start, stop = facts["hours"].tolist()
        stretches = self.axes.stretches(start, stop)

        def by_hour(file: str) -> np.ndarray:
            laid_out = self._read(file, station).reshape(-1, len(VARIABLES))
            return np.concatenate([laid_out[slots] for _, slots in stretches]).T.copy()

        record = Record(start, by_hour(VALUES), by_hour(OBSERVED), tuple(facts["place"]))
        return record if record.digest == facts["digest"].decode() else None

    def finish(self, listed: Listed) -> list[Path]:
        """Add what is `listed` of the stations, once all are written. Returns the files small enough to hash."""
        small = [AXES, STATIONS, COORDINATES]
        for file in self._headers:
            with (self.folder / file).open("r+b") as stream:
                os.fsync(stream.fileno())
        if listed.official is not None:
            np.save(self.folder / THRESHOLDS, listed.official)
            small.append(THRESHOLDS)
        np.save(self.folder / COORDINATES, listed.located(np.load(self.folder / STATIONS)))
        return [self.folder / file for file in small]

    def panel(self, name: str, has_thresholds: bool, synthetic: bool) -> Panel:
        """Map the finished arrays as a set called `name`, reading none of their values."""
        official = np.load(self.folder / THRESHOLDS) if has_thresholds else None
        listed = Listed(name, np.load(self.folder / COORDINATES), official, synthetic)
        values = np.load(self.folder / VALUES, mmap_mode="c")
        observed = np.load(self.folder / OBSERVED, mmap_mode="c")
        return folded_panel(listed, self.axes, np.load(self.folder / STATIONS), values, observed)

    def _read(self, file: str, station: str) -> np.ndarray:
        offset, dtype, shape = self._headers[file]
        count = math.prod(shape)
        offset += self.sites[station] * count * dtype.itemsize
        return np.fromfile(self.folder / file, dtype, count, offset=offset)


def remove_arrays(folder: Path) -> None:
    """Delete the arrays in `folder`, and nothing else that it holds. A process that has them mapped keeps them."""
    with suppress(OSError):
        if (folder / AXES).exists():
            for file in (VALUES, OBSERVED, STATIONS, COORDINATES, THRESHOLDS, AXES):
                (folder / file).unlink(missing_ok=True)
            folder.rmdir()
