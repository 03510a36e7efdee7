"""Streaming a source's stations into a store, on every core. It resumes after a stop."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sensorcast.data.panel import Panel, fingerprint
from sensorcast.data.statistics import fit_scaling
from sensorcast.datasets import store
from sensorcast.datasets.stations.arrays import FOLDERS, STATIONS, StationArrays, remove_arrays
from sensorcast.errors import UserError
from sensorcast.files import checksum
from sensorcast.reading.stations.files import stamp_of
from sensorcast.reading.stations.panel import Listed, StationYears, each_station, facts_of
from sensorcast.reading.stations.record import VARIABLES, Record
from sensorcast.reading.stations.selection import EVERY_STATION, Selection
from sensorcast.reading.stations.source import StationSource


@dataclass(frozen=True)
class StationPreparer:
    """The stations' part of `store.Preparer`."""

    name: str = ""
    source: StationSource | None = None  # None if the raw files are gone
    selection: Selection = EVERY_STATION
    training_stop: int | None = None  # the hour after the last that statistics cover
    members: Callable[[list[str]], list[str]] = list  # which of the source's stations belong to the set

    def stamps(self) -> dict[str, str] | None:
        source = self.source
        if source is None:
            return None
        if source.shared_files:  # which stations they hold is not known without reading them
            files = [*(one.file for one in source.files), *source.descriptions.values()]
            asked = (self.name, [stamp_of(file) for file in files], self.training_stop, self.selection.key)
            return {"stations": fingerprint(np.array(repr(asked).encode()))}
        listed = source.listed(self.name, list(self._station_stamps))
        settings = np.array(repr((self.name, self._station_stamps, self.training_stop, listed.synthetic)).encode())
        official = np.zeros(0) if listed.official is None else listed.official
        return {"stations": fingerprint(settings, listed.coordinates, official)}

    def options(self, previous: store.Manifest | None) -> dict[str, Any]:
        return {}

    def load(self, folder: Path, manifest: store.Manifest) -> Panel:
        details = manifest.details
        arrays = StationArrays(folder / details["grid"])
        return arrays.panel(manifest.name, details["official_thresholds"], details["synthetic"])

    def write(self, folder: Path, previous: store.Manifest | None) -> Panel:
        stamps = self.stamps()  # first, so that a file that changes while it is read counts as changed
        assert self.source and stamps, "`open_store` serves a store whose raw files are gone"
        listed = self.source.listed(self.name, list(self._station_stamps))
        arrays = _Filler(folder, self.source, self._station_stamps, self.training_stop).fill(self.name)
        return publish_arrays(arrays, listed, stamps)

    @cached_property
    def _station_stamps(self) -> dict[str, bytes]:
        assert self.source
        ids = self.selection.choose(self.members(self.source.ids), self.source.places)
        return {station: self.source.stamp(station) for station in ids}


def open_store(folder: str | Path) -> Panel:
    """Map the store of stations in `folder` as it is, whatever has become of its raw files."""
    try:
        return store.open_unchanged(Path(folder), StationPreparer())
    except store.StaleError as reason:
        raise UserError(
            f"Cannot open the stations in {folder}: {reason}. Prepare them from their raw files."
        ) from reason


def publish_arrays(arrays: StationArrays, listed: Listed, stamps: dict[str, str]) -> Panel:
    """Make full `arrays` of the `listed` stations, read from files with these `stamps`, their store's content."""
    folder = arrays.folder.parent
    files = {path.relative_to(folder).as_posix(): checksum(path) for path in arrays.finish(listed)}
    panel = arrays.panel(listed.name, listed.official is not None, listed.synthetic)
    moments = np.load(arrays.folder / STATIONS)["moments"]
    pooled = fit_scaling(moments, each_series=True) if moments.any() else None
    details = {
        "grid": arrays.folder.name,
        "variables": VARIABLES,
        "scaling": {"mean": pooled.mean.tolist(), "std": pooled.std.tolist()} if pooled else None,
        "official_thresholds": listed.official is not None,
        "synthetic": listed.synthetic,
    }
    store.publish(folder, store.Manifest(listed.name, panel.fingerprint, stamps, files=files, details=details))
    for other in set(folder.glob(FOLDERS)) - {arrays.folder}:
        remove_arrays(other)
    return panel


class _OutOfYearsError(Exception):
    """A station reaches past the arrays, which must be laid out again."""

    def __init__(self, years: range) -> None:
        self.years = years


class _Filler:
    """Fills arrays in `folder` with the stations of `source` that have `stamps`."""

    def __init__(
        self, folder: Path, source: StationSource, stamps: dict[str, bytes], training_stop: int | None
    ) -> None:
        self.folder = folder
        self.source = source
        self.stamps = stamps
        self.training_stop = training_stop
        self.earlier: list[StationArrays] = []
        for path in folder.glob(FOLDERS):
            with suppress(*store.DAMAGE):
                self.earlier.append(StationArrays(path))

    def fill(self, name: str) -> StationArrays:
        """The years are not known until every file is read, so begin with the first station's, and widen if wrong."""
        ids = list(self.stamps)
        first = self._fetch(ids[0])

        def write(station: str) -> range:
            record, holder = first if station == ids[0] else self._fetch(station)
            needed = _union([draft.axes.years, record.years])
            if needed != draft.axes.years:
                raise _OutOfYearsError(needed)
            if holder is not draft:
                draft.put(station, record, facts_of(record, self.training_stop, self.stamps[station]))
            return record.years

        years = _union([first[0].years, *(arrays.axes.years for arrays in self.earlier)])
        while True:
            draft = self._draft(StationYears(ids, years, self.training_stop))
            try:
                years = _union(each_station(write, ids, f"Preparing {name}"))
            except _OutOfYearsError as error:
                years = error.years
            if years == draft.axes.years:
                return draft

    def _fetch(self, station: str) -> tuple[Record, StationArrays | None]:
        """A station that earlier arrays hold from the same files is copied from them, not parsed."""
        for arrays in self.earlier:
            if record := arrays.get(station, self.stamps[station]):
                return record, arrays
        return self.source.record(station), None

    def _draft(self, axes: StationYears) -> StationArrays:
        """Arrays to fill: those that an earlier try left unfinished, or new ones."""
        unfinished = (arrays for arrays in self.earlier if arrays.axes == axes and not arrays.finished)
        draft = next(unfinished, None) or StationArrays.create(self.folder, axes)
        self.earlier = [draft, *(arrays for arrays in self.earlier if arrays is not draft)]
        return draft


def _union(spans: list[range]) -> range:
    return range(min(span.start for span in spans), max(span.stop for span in spans))
