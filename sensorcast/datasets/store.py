"""The store: a folder of prepared files, and a manifest that is written last and vouches for them.

Tables and stations share its rules. A store is used as it is when its files are whole, its options are those asked
for, and its raw files are either unchanged or gone. Otherwise one process at a time writes it again.
"""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any, Protocol

from filelock import FileLock, Timeout

from sensorcast.data.panel import Panel
from sensorcast.errors import UserError
from sensorcast.files import checksum, make_folder, read_json, write_json

log = logging.getLogger("sensorcast")

FORMAT = 1  # raise it whenever the same raw files would be prepared differently
MANIFEST = "manifest.json"
LEFTOVERS = ".partial-[0-9]*-*"  # scratch files and folders of a process that was killed
DAMAGE = (OSError, EOFError, ValueError, LookupError, TypeError)  # what reading a damaged file may raise


@dataclass(frozen=True)
class Manifest:
    name: str
    fingerprint: str  # of the panel
    sources: dict[str, str]  # stamps that change whenever the raw files do
    options: dict[str, Any] = field(default_factory=dict)  # what was asked for
    files: dict[str, str] = field(default_factory=dict)  # the sha256 of each prepared file
    details: dict[str, Any] = field(default_factory=dict)  # whatever else opening it needs


class Preparer(Protocol):
    """What differs between kinds of data."""

    def stamps(self) -> dict[str, str] | None:
        """What `Manifest.sources` should be. None if the raw files are gone."""

    def options(self, previous: Manifest | None) -> dict[str, Any]:
        """What `Manifest.options` should be, given the store's `previous` manifest."""

    def load(self, folder: Path, manifest: Manifest) -> Panel:
        """The data in `folder`. Raises one of DAMAGE if it is not what `manifest` says."""

    def write(self, folder: Path, previous: Manifest | None) -> Panel:
        """Read the raw files and `publish` them in `folder`, in place of the `previous` content."""


class StaleError(Exception):
    """Says why a store must be written again."""


def open_or_prepare(folder: Path, preparer: Preparer) -> Panel:
    """The data in the store at `folder`, which `preparer` first writes if it is absent, damaged or stale."""
    with suppress(StaleError):  # reading takes no lock, so a finished store may be read-only
        return open_unchanged(folder, preparer)
    with locked(folder):
        try:
            return open_unchanged(folder, preparer)  # another process may have done the work meanwhile
        except StaleError as reason:
            log.info("Preparing %s: %s.", folder, reason)
        previous = read_manifest(folder)
        if previous is None and _is_whole_json(folder / MANIFEST):
            raise in_the_way(folder / MANIFEST)
        return preparer.write(folder, previous)


def open_unchanged(folder: Path, preparer: Preparer) -> Panel:
    """The data in the store at `folder`, as `preparer` loads it. Raises `StaleError` if it cannot be used as it is."""
    manifest = read_manifest(folder)
    if manifest is None:
        raise StaleError("its manifest is damaged" if (folder / MANIFEST).exists() else "no finished copy is there")
    if preparer.stamps() not in (None, manifest.sources):
        raise StaleError("its raw files have changed")
    if preparer.options(manifest) != manifest.options:
        raise StaleError("other settings are asked for")
    for file in manifest.files:
        if not is_intact(folder, manifest, file):
            raise StaleError(f"{file} is damaged or absent")
    try:
        return preparer.load(folder, manifest)
    except DAMAGE as error:
        raise StaleError(f"it is damaged ({error})") from error


def read_manifest(folder: Path) -> Manifest | None:
    """The manifest in `folder`, or None if it is absent, damaged or of another format."""
    try:
        fields = dict(read_json(folder / MANIFEST))
        if fields.pop("format") != FORMAT:
            return None
        if "source_stamp" in fields:  # a store of stations from version 0.1.0
            fields["sources"] = {"stations": fields.pop("source_stamp")}
        return Manifest(
            name=fields.pop("name"),
            fingerprint=fields.pop("fingerprint"),
            sources=dict(fields.pop("sources")),
            options=dict(fields.pop("options", {})),
            files=dict(fields.pop("files", {})),
            details=fields,
        )
    except DAMAGE:
        return None


def is_intact(folder: Path, manifest: Manifest | None, file: str) -> bool:
    """Whether `file` in `folder` is, byte for byte, the one that `manifest` lists."""
    if manifest is None or file not in manifest.files:
        return False
    return _sha256(folder / file) == manifest.files[file]


def publish(folder: Path, manifest: Manifest, staged: Path | None = None) -> Manifest:
    """Make `manifest`, and the files in the folder `staged`, the content of the store at `folder`.

    Nothing is lost: a stranger's file that is in the way stops this before any change, and a file of ours that has
    been changed since is kept under another name. Returns the manifest, which now lists the staged files too.
    """
    previous = read_manifest(folder)
    listed = previous.files if previous else {}
    # Names sort meta.json ahead of BasicTS's arrays, so that arrays left by a killed process are known as ours.
    new = {path.name: checksum(path) for path in sorted(staged.iterdir())} if staged else {}
    differing = [file for file in new if os.path.lexists(folder / file) and _sha256(folder / file) != new[file]]
    for file in differing:
        if file not in listed:
            raise in_the_way(folder / file)
    for file in differing:
        if not is_intact(folder, previous, file):
            _set_aside(folder / file)
    if previous is None and (folder / MANIFEST).exists():
        _set_aside(folder / MANIFEST)
    for path in sorted(staged.iterdir()) if staged else ():
        path.replace(folder / path.name)

    manifest = replace(manifest, files=manifest.files | new)
    fields = {name: value for name, value in vars(manifest).items() if name != "details"}
    write_json(folder / MANIFEST, {"format": FORMAT, **fields, **manifest.details})
    for path in folder.iterdir():
        if path.name not in manifest.files and is_intact(folder, previous, path.name):
            path.unlink()  # such as a graph that the raw files no longer have
    return manifest


def in_the_way(path: Path) -> UserError:
    """The error for a file at `path` that preparing would have to replace."""
    return UserError(
        f"{path} is in the way, and sensorcast has no record of writing it. Move it away, or choose another --data-dir."
    )


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """A scratch folder inside `folder`, for files that are to be published together."""
    staged = make_folder(folder / f".partial-{os.getpid()}-files")
    try:
        yield staged
    finally:
        shutil.rmtree(staged, ignore_errors=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the only process that writes in `folder`. Any failure to write there gives one message."""
    lock = FileLock(make_folder(folder) / ".lock")
    try:
        try:
            lock.acquire(timeout=0)
        except Timeout:
            log.info("Waiting for another process to prepare %s", folder)
            lock.acquire()
        clear_leftovers(folder)
        yield
    except OSError as error:
        raise UserError(
            f"Cannot write in {folder}: {error.strerror or error}. Choose a writable --data-dir with enough room, "
            "or make room and run again."
        ) from error
    finally:
        lock.release()


def clear_leftovers(folder: Path) -> None:
    """Remove the scratch files that a killed process left in `folder`. The caller holds the lock."""
    for leftover in folder.glob(LEFTOVERS):
        if leftover.is_dir():
            shutil.rmtree(leftover)
        else:
            leftover.unlink()


def _set_aside(path: Path) -> None:
    names = (path.with_name(f"{path.name}.changed-{number}") for number in count(1))
    kept = next(name for name in names if not os.path.lexists(name))
    path.rename(kept)
    log.warning("%s is not as sensorcast wrote it. It is kept as %s, which you may delete.", path, kept.name)


def _sha256(path: Path) -> str | None:
    try:
        return checksum(path)
    except OSError:
        return None


def _is_whole_json(path: Path) -> bool:
    try:
        read_json(path)
    except UserError:
        return False
    return True
