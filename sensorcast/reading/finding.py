"""From paths, patterns, folders and zips to the files in them."""

import glob
import gzip
import os
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, cast

from sensorcast.errors import UserError
from sensorcast.reading.names import natural_order

_DAMAGED = (ValueError, EOFError, KeyError, SyntaxError, RuntimeError, zipfile.BadZipFile, zlib.error)
_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_BEST_RATIO = 1032


@dataclass(frozen=True)
class DataFile:
    """A file on disk, or a member of a zip."""

    path: Path  # on disk
    named: bool = True  # by the user. A file that was only found in a folder or a zip need not be a table
    archive: zipfile.ZipFile | None = None
    member: zipfile.ZipInfo | None = None

    @property
    def label(self) -> str:
        return f"{self.path}/{self.member.filename}" if self.member else str(self.path)

    @property
    def suffix(self) -> str:
        return PurePath(self.label.lower().removesuffix(".gz")).suffix

    def most_bytes(self) -> int:
        """The most that the file can unpack to."""
        with reporting(self.label):
            size = self.member.file_size if self.member else self.path.stat().st_size
        with self.open() as stream:
            return size * _GZIP_BEST_RATIO if isinstance(stream, gzip.GzipFile) else size

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The unpacked bytes. What goes wrong while they are read becomes a `UserError`."""
        with reporting(self.label), ExitStack() as stack:
            stream = self.archive.open(self.member) if self.archive and self.member else self.path.open("rb")
            stack.enter_context(stream)
            packed = stream.read(2) == _GZIP_MAGIC  # browsers unpack a download and keep its name
            stream.seek(0)
            yield cast(IO[bytes], gzip.GzipFile(fileobj=stream)) if packed else stream


@contextmanager
def reporting(label: str) -> Iterator[None]:
    """Turn the faults of reading the file `label` into a message."""
    try:
        yield
    except UserError:
        raise
    except OSError as error:
        raise UserError(f"Cannot read {label}: {error.strerror or error}.") from error
    except _DAMAGED as error:
        raise UserError(f"Cannot read {label}, which is damaged or not what its name says: {error}") from error


def expand(source: str | os.PathLike[str]) -> list[Path]:
    """The path `source`, or the paths that it matches if it is a pattern such as `data/*.csv`."""
    path = Path(source).expanduser()
    if os.path.exists(path):
        return [path]
    matches = sorted(glob.glob(str(path), recursive=True), key=natural_order)
    if not matches:
        problem = f"No file matches {path}" if glob.has_magic(str(path)) else f"{path} does not exist"
        raise UserError(f"{problem}. Check the name and the folder.")
    return [Path(match) for match in matches]


def find_files(paths: Sequence[Path], stack: ExitStack) -> list[DataFile]:
    """Each file at `paths` once, hidden ones aside. Zips stay open until `stack` closes."""
    on_disk: dict[str, DataFile] = {}
    for path in paths:
        found = [DataFile(inner, named=False) for inner in _walk(path, set())] if path.is_dir() else [DataFile(path)]
        on_disk |= {os.path.realpath(file.path): file for file in found}
    return [inner for file in on_disk.values() for inner in _unzipped(file, stack)]


def _is_hidden(name: str) -> bool:
    """Also what macOS puts in a zip, and what Excel puts beside an open book."""
    return any(part.startswith((".", "__MACOSX", "~$")) for part in PurePath(name).parts)


def _walk(folder: Path, seen: set[str]) -> Iterator[Path]:
    """Links are followed, so `seen` holds the folders that were walked already."""
    if os.path.realpath(folder) in seen:
        return
    seen.add(os.path.realpath(folder))
    with reporting(str(folder)):
        entries = sorted(folder.iterdir(), key=lambda entry: natural_order(entry.name))
    for entry in entries:
        if _is_hidden(entry.name):
            continue
        if entry.is_file():
            yield entry
        elif entry.is_dir() and not (entry / "run.json").exists():  # a run holds a copy
            yield from _walk(entry, seen)


def _unzipped(file: DataFile, stack: ExitStack) -> list[DataFile]:
    if file.suffix != ".zip":
        return [file]
    with reporting(file.label):
        archive = stack.enter_context(zipfile.ZipFile(file.path))
    members = [member for member in archive.infolist() if not member.is_dir() and not _is_hidden(member.filename)]
    members.sort(key=lambda member: natural_order(member.filename))
    return [DataFile(file.path, len(members) == 1 and file.named, archive, member) for member in members]
