"""Opening a named table of sensors, and preparing its store from the raw files."""

import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pooch

from sensorcast.data.clock import Clock
from sensorcast.data.panel import Panel, table_panel
from sensorcast.datasets import store
from sensorcast.datasets.catalogue import data_dir, raw_dir, sensor_set
from sensorcast.datasets.channels import date_channels, with_channels
from sensorcast.datasets.descriptions import CALENDAR_CHANNELS, DAY_OF_WEEK, TIME_OF_DAY, is_release_folder
from sensorcast.datasets.download import download
from sensorcast.datasets.exports import DATA, GRAPH, write_basicts, write_pickles
from sensorcast.datasets.foreign import foreign_channels, is_foreign, open_foreign
from sensorcast.datasets.raw import read_channels, read_raw
from sensorcast.datasets.raw_files import RawFiles, find_raw_files
from sensorcast.errors import UserError, unknown
from sensorcast.reading.graph import read_matrix
from sensorcast.reading.pickles import read_pickle

log = logging.getLogger("sensorcast")


def channel_names(name: str) -> list[str]:
    """What a config's `FORWARD_FEATURES` counts through, for the table called `name`. No values are read."""
    if is_foreign(data_dir() / name):
        return foreign_channels(data_dir() / name)
    target, *measured = sensor_set(name).channels
    # As in the STID release, 1 and 2 are the calendar whatever else the file measures.
    return [target, TIME_OF_DAY, DAY_OF_WEEK, *measured] if measured else [target, *CALENDAR_CHANNELS]


def open_table(name: str, channels: Sequence[str] = ()) -> Panel:
    """The table called `name`, in its own units, with the further `channels` as inputs in the file's order.

    It is prepared first if its folder is absent, damaged or stale.
    """
    folder = data_dir() / name
    if channels:
        offered = channel_names(name)
        for channel in set(channels) - set(offered):
            raise unknown(f"channel of {name}", channel, offered)
        channels = [channel for channel in offered if channel in channels and channel not in (TIME_OF_DAY, DAY_OF_WEEK)]
    if is_foreign(folder):
        return open_foreign(folder, channels)
    panel = _open(TablePreparer(name))
    if not channels:
        return panel
    found = date_channels(panel.times) | read_channels(name, channels)
    return with_channels(panel, {channel: found[channel] for channel in channels})


def prepare_table(
    name: str, basicts: bool = False, ratios: Sequence[float] | None = None, each_series: bool | None = None
) -> Path:
    """Bring the folder of the table called `name` up to date, and return it.

    Args:
        name: a name in the catalogue.
        basicts: also write BasicTS 1.1's own layout.
        ratios: the shares of training, validation and test in the written files. The default is the set's usual one.
        each_series: whether the pickles are scaled series by series. The default is the set's usual choice.
    """
    folder = data_dir() / name
    if basicts and is_release_folder(folder):
        raise UserError(f"The STID release prepared {folder}, so nothing is written there. Choose another --data-dir.")
    if is_foreign(folder):
        open_foreign(folder)
        log.info("%s was prepared by another program. It is readable, and is left as it is.", folder)
        return folder
    wanted = _usual_options(name) | {"basicts": basicts}
    if ratios is not None:
        shares = [float(ratio) for ratio in ratios]
        if len(shares) != 3 or shares[0] <= 0 or min(shares) < 0 or not math.isclose(sum(shares), 1, abs_tol=1e-6):
            raise UserError(f"The split {shares} must be three shares that add up to 1, such as [0.6, 0.2, 0.2].")
        wanted["ratios"] = shares
    if each_series is not None:
        wanted["each_series"] = each_series
    _open(TablePreparer(name, wanted))
    return folder


def _usual_options(name: str) -> dict[str, Any]:
    usual = sensor_set(name).settings
    return {"ratios": list(usual.train_val_test_ratio), "each_series": usual.norm_each_channel, "basicts": False}


@dataclass(frozen=True)
class TablePreparer:
    """A table's part of `store.Preparer`."""

    name: str
    wanted: dict[str, Any] | None = None  # None takes whatever options the store has

    def stamps(self) -> dict[str, str] | None:
        raw = find_raw_files(self.name)
        return raw.hashes if raw else None

    def options(self, previous: store.Manifest | None) -> dict[str, Any]:
        held = _usual_options(self.name) | (previous.options if previous else {})
        if self.wanted is None:
            return held
        # BasicTS's layout, once written, is kept in step with the pickles.
        return self.wanted | {"basicts": self.wanted["basicts"] or held["basicts"]}

    def load(self, folder: Path, manifest: store.Manifest) -> Panel:
        data = read_pickle(folder / DATA)
        raw, times, series, calendar = (np.asarray(data[key]) for key in ("raw", "times", "series", "calendar"))
        del data  # frees the scaled values before the panel is built
        graph = read_matrix(folder / GRAPH) if GRAPH in manifest.files else None
        clock = Clock(**manifest.details["clock"])
        panel = table_panel(self.name, raw, times, clock, series.tolist(), calendar, graph)
        if panel.fingerprint != manifest.fingerprint:
            raise ValueError("its data is not what its manifest describes")
        return panel

    def write(self, folder: Path, previous: store.Manifest | None) -> Panel:
        panel, sources, md5 = self._read(folder, previous)
        options = self.options(previous)
        details = {"shape": [panel.steps, len(panel.series)], "clock": asdict(panel.clock), "md5": md5}
        with store.staging(folder) as staged:
            write_pickles(staged, panel, options["ratios"], options["each_series"])
            if options["basicts"]:
                write_basicts(staged, panel, options["ratios"], options["each_series"])
            manifest = store.Manifest(self.name, panel.fingerprint, sources, options, details=details)
            store.publish(folder, manifest, staged)
        return panel

    def _read(self, folder: Path, previous: store.Manifest | None) -> tuple[Panel, dict[str, str], str | None]:
        """The data, the stamps of its raw files, and their md5 if that is how the official file is known."""
        if raw := find_raw_files(self.name):
            return self._read_raw(raw)
        if previous and (GRAPH not in previous.files or store.is_intact(folder, previous, GRAPH)):
            with suppress(*store.DAMAGE):
                return self.load(folder, previous), previous.sources, previous.details.get("md5")
        store.clear_leftovers(raw_dir(self.name))
        fetched = download(self.name)
        try:
            raw = find_raw_files(self.name)
            assert raw
            return self._read_raw(raw)
        except UserError as error:
            for file in fetched:
                file.unlink()  # or the next run would take it for the user's own
            raise UserError(f"The download was unusable, and has been removed. {error}") from error

    def _read_raw(self, raw: RawFiles) -> tuple[Panel, dict[str, str], str | None]:
        hashes = raw.hashes  # first, so that a file that changes while it is read counts as changed
        known_by_md5 = (sensor_set(self.name).checksum or "").startswith("md5:")
        md5 = pooch.file_hash(raw.values, "md5") if known_by_md5 else None
        return read_raw(self.name, raw), hashes, md5


def _open(preparer: TablePreparer) -> Panel:
    name = preparer.name
    official = sensor_set(name).checksum
    panel = store.open_or_prepare(data_dir() / name, preparer)
    manifest = store.read_manifest(data_dir() / name)
    if official and manifest and manifest.sources:
        file, sha256 = next(iter(manifest.sources.items()))
        algorithm, _, digest = official.partition(":")
        found = sha256 if algorithm == "sha256" else manifest.details.get(algorithm)
        if found not in (None, digest):
            log.warning(
                "%s comes from %s, whose hash differs from the official file's. Its shape is right.", name, file
            )
    return panel
