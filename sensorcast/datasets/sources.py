"""Which files in a set's raw folder hold its values and its graph."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pooch

from sensorcast.datasets.catalogue import CATALOGUE, raw_dir
from sensorcast.errors import UserError

VALUE_SUFFIXES = (".npz", ".h5", ".hdf5", ".csv", ".csv.gz", ".txt.gz", ".tsv", ".txt", ".zip")
MATRIX_FILE = re.compile(r".*adj.*\.(pkl|npy)", re.IGNORECASE)
EDGE_FILE = re.compile(r"distance.*\.csv", re.IGNORECASE)
# What the sets' authors ship beside the values.
SIDE_FILE = re.compile(r"(.*_)?(adj|distance|meta|graph|sensor|readme|licen[cs]e).*", re.IGNORECASE)


@dataclass(frozen=True)
class Sources:
    values: Path
    graph: Path | None  # a matrix, or a list of edges
    ids: Path | None  # the sensors in row order, for edges that name them

    @cached_property
    def hashes(self) -> dict[str, str]:
        """By file name, the values first. Content decides staleness, so a copied or touched folder stays fresh."""
        try:
            return {path.name: pooch.file_hash(path) for path in (self.values, self.graph, self.ids) if path}
        except OSError as error:
            raise UserError(f"Cannot read {error.filename}: {error.strerror}. Make it readable.") from error


def find_sources(name: str) -> Sources | None:
    """None when the folder has no values."""
    entry = CATALOGUE[name]
    files = {path.name.lower(): path for path in sorted(raw_dir(name).glob("[!.]*")) if path.is_file()}
    listed = {Path(file).suffix: files.pop(file.lower(), None) for file in entry.graph_files}
    values = _values_file(name, files)
    if values is None:
        return None
    matrix, edges = (next((files[f] for f in files if form.fullmatch(f)), None) for form in (MATRIX_FILE, EDGE_FILE))
    edges = (listed.get(".csv") or edges) if entry.graph in ("links", "distances") else None
    return Sources(values, matrix or edges, None if matrix else listed.get(".txt"))


def _values_file(name: str, files: dict[str, Path]) -> Path | None:
    official = CATALOGUE[name].file
    for file in (official, *(name + suffix for suffix in VALUE_SUFFIXES)):
        if file.lower() in files:
            return files[file.lower()]
    others = [path for file, path in files.items() if file.endswith(VALUE_SUFFIXES) and not SIDE_FILE.fullmatch(file)]
    if len(others) > 1:
        raise UserError(
            f"Cannot tell which file in {raw_dir(name)} holds {name}: {', '.join(path.name for path in others)}. "
            f"Keep one, or name it {name} with its own suffix."
        )
    return others[0] if others else None
