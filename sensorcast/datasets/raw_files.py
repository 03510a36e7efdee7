"""Which files in a table's raw folder hold its values and its graph."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sensorcast.datasets.catalogue import raw_dir, sensor_set
from sensorcast.errors import UserError
from sensorcast.files import checksum

VALUE_SUFFIXES = (".npz", ".h5", ".hdf5", ".csv", ".csv.gz", ".txt.gz", ".tsv", ".txt", ".zip")
MATRIX_FILE = re.compile(r".*adj.*\.(pkl|npy)")
EDGE_FILE = re.compile(r"distance.*\.csv")
# What the sets' authors ship beside the values.
SIDE_FILE = re.compile(r"(.*_)?(adj|distance|meta|graph|sensor|readme|licen[cs]e).*")


@dataclass(frozen=True)
class RawFiles:
    values: Path
    graph: Path | None  # a matrix, or a list of edges
    ids: Path | None  # the sensors in row order, for edges that name them

    @cached_property
    def hashes(self) -> dict[str, str]:
        """By file name, the values first. Content decides staleness, so a copied or touched folder stays fresh."""
        try:
            return {path.name: checksum(path) for path in (self.values, self.graph, self.ids) if path}
        except OSError as error:
            raise UserError(f"Cannot read {error.filename}: {error.strerror}. Make it readable.") from error


def find_raw_files(name: str) -> RawFiles | None:
    """The raw files of the table called `name`, or None when its folder has no values."""
    listed = sensor_set(name)
    files = _files_by_name(name)
    official = {Path(file).suffix: files.get(file.lower()) for file in listed.graph_files}
    values = _values_file(name, {file: path for file, path in files.items() if path not in official.values()})
    if values is None:
        return None
    if matrix := _first_match(MATRIX_FILE, files):
        return RawFiles(values, matrix, ids=None)
    if listed.graph not in ("links", "distances"):
        return RawFiles(values, graph=None, ids=None)
    return RawFiles(values, official.get(".csv") or _first_match(EDGE_FILE, files), official.get(".txt"))


def has_graph_file(name: str) -> bool:
    """Whether the user has put a matrix or distances in the raw folder of the table called `name`."""
    return any(MATRIX_FILE.fullmatch(file) or EDGE_FILE.fullmatch(file) for file in _files_by_name(name))


def _files_by_name(name: str) -> dict[str, Path]:
    """The keys are in lower case."""
    return {path.name.lower(): path for path in sorted(raw_dir(name).glob("[!.]*")) if path.is_file()}


def _first_match(pattern: re.Pattern[str], files: dict[str, Path]) -> Path | None:
    return next((path for file, path in files.items() if pattern.fullmatch(file)), None)


def _values_file(name: str, files: dict[str, Path]) -> Path | None:
    for file in (sensor_set(name).file, *(name + suffix for suffix in VALUE_SUFFIXES)):
        if file.lower() in files:
            return files[file.lower()]
    others = [path for file, path in files.items() if file.endswith(VALUE_SUFFIXES) and not SIDE_FILE.fullmatch(file)]
    if len(others) > 1:
        raise UserError(
            f"Cannot tell which file in {raw_dir(name)} holds {name}: {', '.join(path.name for path in others)}. "
            f"Keep one, or name it {name} with its own suffix."
        )
    return others[0] if others else None
