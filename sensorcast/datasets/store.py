"""A prepared folder: three pickles, and a manifest that is written last and vouches for them."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pooch

from sensorcast.data.clock import Clock
from sensorcast.data.panel import Panel, table_panel
from sensorcast.data.statistics import fit_scaling, moments
from sensorcast.datasets.basicts_layout import write_basicts
from sensorcast.datasets.edges import read_matrix
from sensorcast.errors import UserError
from sensorcast.files import read_json, write_json
from sensorcast.reading.pickles import read_pickle, write_pickle

FORMAT = 1  # raise it whenever the same raw file would be prepared differently
MANIFEST, DATA, SCALER, GRAPH = "manifest.json", "data.pkl", "scaler.pkl", "adj_mx.pkl"


@dataclass(frozen=True)
class Options:
    ratios: list[float]
    each_series: bool
    basicts: bool


@dataclass(frozen=True)
class Manifest:
    format: int
    name: str
    fingerprint: str
    shape: list[int]
    clock: Clock
    options: Options
    sources: dict[str, str]  # sha256 of each raw file
    files: dict[str, str]  # sha256 of each prepared file


def read_manifest(folder: Path) -> Manifest | None:
    """None if it is absent, damaged or of another format."""
    try:
        fields = read_json(folder / MANIFEST)
        fields |= {"clock": Clock(**fields["clock"]), "options": Options(**fields["options"])}
        fields |= {key: dict(fields[key]) for key in ("sources", "files")}
        return Manifest(**fields) if fields["format"] == FORMAT and fields["sources"] and fields["files"] else None
    except (ValueError, TypeError, KeyError):
        return None


def damaged_files(folder: Path, manifest: Manifest) -> set[str]:
    return {file for file, digest in manifest.files.items() if _hash(folder / file) != digest}


def _hash(path: Path) -> str | None:
    try:
        return pooch.file_hash(path)
    except OSError:
        return None


def load(folder: Path, manifest: Manifest) -> Panel | None:
    """None if the data is not what the manifest describes."""
    try:
        data = read_pickle(folder / DATA)
        raw, times, series, calendar = (np.asarray(data[key]) for key in ("raw", "times", "series", "calendar"))
        del data  # frees the scaled values before the panel is built
        graph = read_matrix(folder / GRAPH) if GRAPH in manifest.files else None
    except (UserError, KeyError, TypeError):
        return None
    panel = table_panel(folder.name, raw, times, manifest.clock, series.tolist(), calendar, graph)
    return panel if panel.fingerprint == manifest.fingerprint else None


def save(folder: Path, panel: Panel, options: Options, sources: dict[str, str], replaced: Iterable[str]) -> Manifest:
    """Write every file, and drop the `replaced` graph if this panel has none."""
    raw, observed = panel.block(0)
    stop = int(panel.steps * options.ratios[0])
    scaling = fit_scaling([moments(raw[:stop], observed[:stop])], options.each_series)
    scaled = raw - scaling.mean.astype(np.float32)
    scaled /= scaling.std.astype(np.float32)
    np.copyto(scaled, 0, where=~observed)
    arrays = {"values": scaled, "mask": observed, "calendar": panel.calendar, "raw": raw, "times": panel.times}
    pickles: dict[str, object] = {DATA: arrays | {"series": np.array(panel.series)}, SCALER: vars(scaling)}
    if panel.graph is not None:
        pickles[GRAPH] = panel.graph
    elif GRAPH in replaced:
        (folder / GRAPH).unlink(missing_ok=True)
    for file, content in pickles.items():
        write_pickle(folder / file, content)
    written = [
        *pickles,
        *(write_basicts(folder, panel, options.ratios, options.each_series) if options.basicts else ()),
    ]
    files = {file: pooch.file_hash(folder / file) for file in written}
    manifest = Manifest(FORMAT, panel.name, panel.fingerprint, list(raw.shape), panel.clock, options, sources, files)
    write_json(folder / MANIFEST, asdict(manifest))
    return manifest
