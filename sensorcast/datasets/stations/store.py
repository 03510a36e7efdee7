"""A prepared store: `manifest.json` and the one finished grid that it names."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sensorcast.data.clock import Clock
from sensorcast.data.folding import year_positions
from sensorcast.data.panel import Panel, Summary, fingerprint, site_coordinates
from sensorcast.data.schema import COORDINATES, Schema, Variable
from sensorcast.data.statistics import fit_scaling
from sensorcast.data.weather import WEATHER
from sensorcast.datasets.stations.grid import FORMAT, Grid, Layout
from sensorcast.datasets.stations.record import VARIABLES, hourly_times
from sensorcast.errors import UserError
from sensorcast.files import read_json, write_json

MANIFEST = "manifest.json"
GRIDS = "grid-" + "[0-9a-f]" * 8
DAMAGE = (OSError, EOFError, ValueError, KeyError, TypeError)


@dataclass(frozen=True)
class Listing:
    """What a source says about its stations apart from their rows."""

    name: str
    coordinates: np.ndarray  # (station, 3)
    official: np.ndarray | None  # (station, variable, PERCENTILES)
    synthetic: bool

    def located(self, entries: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(self.coordinates), entries["place"], self.coordinates)


def make_panel(listing: Listing, layout: Layout, entries: np.ndarray, values: np.ndarray, seen: np.ndarray) -> Panel:
    start, stop = entries["hours"].min(), entries["hours"].max()
    times, clock, coordinates = hourly_times(start, stop), Clock("h"), listing.located(entries)
    spans = entries["span"] - start
    spans[spans[:, 0] == spans[:, 1]] = 0
    summary = None
    if layout.training_stop is not None and layout.training_stop > start:
        steps = int(min(layout.training_stop, stop) - start)
        summary = Summary(steps, entries["moments"].copy(), entries["thresholds"].copy())
    flat = (len(layout.ids), -1, len(VARIABLES))
    static = tuple(Variable(name, "static") for name in COORDINATES)
    return Panel(
        name=listing.name,
        schema=Schema(clock, WEATHER, static=static, sites=tuple(layout.ids)),
        times=times,
        calendar=clock.calendar(times),
        values=values.reshape(flat),
        observed=seen.reshape(flat),
        spans=spans,
        fingerprint=data_fingerprint(layout, entries, coordinates),
        positions=year_positions(times, layout.years.start),
        static=site_coordinates(coordinates),
        official_thresholds=listing.official,
        summary=summary,
        synthetic=listing.synthetic,
    )


def data_fingerprint(layout: Layout, entries: np.ndarray, coordinates: np.ndarray) -> str:
    return fingerprint(np.array(layout.ids), entries["digest"], np.nan_to_num(coordinates, nan=-9999))


def publish(grid: Grid, listing: Listing, source_stamp: str) -> None:
    """Make a full grid the store's content, in one rename, and delete the others."""
    store, entries = grid.folder.parent, np.load(grid.path("stations"))
    coordinates = listing.located(entries)
    np.save(grid.path("coordinates"), coordinates)
    if listing.official is not None:
        np.save(grid.path("official_thresholds"), listing.official)
    grid.flush()
    pooled = fit_scaling(entries["moments"], each_series=True) if entries["moments"].any() else None
    manifest = {
        "format": FORMAT,
        "name": listing.name,
        "grid": grid.folder.name,
        "fingerprint": data_fingerprint(grid.layout, entries, coordinates),
        "source_stamp": source_stamp,
        "variables": VARIABLES,
        "scaling": {"mean": pooled.mean.tolist(), "std": pooled.std.tolist()} if pooled else None,
        "official_thresholds": listing.official is not None,
        "synthetic": listing.synthetic,
    }
    write_json(store / MANIFEST, manifest)
    for other in store.glob(GRIDS):
        if other != grid.folder:
            shutil.rmtree(other, ignore_errors=True)  # whoever has it mapped keeps it


def open_store(folder: str | Path, source_stamp: str | None = None) -> Panel:
    """Map a prepared store, reading none of its values. With `source_stamp`, refuse one made from other files."""
    folder = Path(folder)
    if not (folder / MANIFEST).is_file():
        raise UserError(f"{folder} holds no finished station store. Run `sensorcast prepare` first.")
    try:
        manifest: dict[str, Any] = read_json(folder / MANIFEST)
        if manifest["format"] != FORMAT:
            raise ValueError(f"its format is {manifest['format']}, and this version reads format {FORMAT}")
        if source_stamp not in (None, manifest["source_stamp"]):
            raise ValueError("its raw files have changed")
        grid = Grid(folder / manifest["grid"])
        official = np.load(grid.path("official_thresholds")) if manifest["official_thresholds"] else None
        listing = Listing(manifest["name"], np.load(grid.path("coordinates")), official, manifest["synthetic"])
        values, observed = (np.load(grid.path(name), mmap_mode="c") for name in ("values", "observed"))
        return make_panel(listing, grid.layout, np.load(grid.path("stations")), values, observed)
    except DAMAGE as error:
        raise UserError(f"Cannot open the store {folder}: {error}. Prepare it again from the raw files.") from error
