"""Where a run's parts lie: in a folder, with a checksum for each, or in memory.

A folder changes in three moves. New parts are *staged* under names that hold their checksums, and so are the parts
to remove. Then `checksums.json` is replaced, which is the one moment at which the run changes. Last, the staged files
that it lists get their own names, and the others are deleted. A reader looks under both names, so a writer that is
killed at any point leaves the old run or the new.
"""

import hashlib
import logging
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from sensorcast.errors import UserError
from sensorcast.files import cannot_write, checksum, json_text, read_json, scratch_beside
from sensorcast.runs import names
from sensorcast.runs.encoding import REMAKE

log = logging.getLogger("sensorcast")
STAGED = ".staged-"
Content: TypeAlias = bytes | Callable[[Path], None]  # a function writes a part that is too large to hold twice
Checksums: TypeAlias = dict[str, str | None]  # None for a part of format 1, which kept none


def verified(path: Path, data: bytes | None, expected: str | None) -> bytes:
    """`data`, the content of `path`, if it has the `expected` checksum. The user may edit the config."""
    if data is None:
        raise UserError(f"{path} is missing or cannot be read. {REMAKE}")
    if expected and path.name != names.CONFIG and hashlib.sha256(data).hexdigest() != expected:
        raise UserError(f"{path} is damaged, or belongs to another run: its checksum differs. {REMAKE}")
    return data


def _fill(path: Path, content: Content) -> None:
    if callable(content):
        content(path)
    else:
        path.write_bytes(content)


class FolderStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def checksums(self) -> Checksums:
        """The parts that the folder holds now."""
        path = self.folder / names.CHECKSUMS
        if not path.exists():
            return dict.fromkeys(self._unlisted())
        content = read_json(path)
        listed = content.get("sha256") if isinstance(content, dict) else None
        if not isinstance(listed, dict) or not all(_is_entry(*entry) for entry in listed.items()):
            raise UserError(f"{path} is not the list of a run's files. {REMAKE}")
        return listed

    def _unlisted(self) -> list[str]:
        """The parts of a run of format 1."""
        if not (self.folder / names.DESCRIPTION).exists():
            return []
        patterns = (names.DESCRIPTION, names.TRAINING, *names.CHECKPOINTS, *names.FROM_WEIGHTS, *names.FROM_DATA)
        if (self.folder / names.FITTED).exists():
            patterns += names.FROM_FIT
        return self.present(patterns)

    def present(self, patterns: tuple[str, ...]) -> list[str]:
        """The names of the folder's files that fit `patterns`, whether or not they are listed."""
        paths = {path for pattern in patterns for path in self.folder.glob(pattern) if path.name[0] != "."}
        return sorted(path.relative_to(self.folder).as_posix() for path in paths if path.is_file())

    def _staged(self, name: str, digest: str | None) -> Path:
        return self.folder / f"{STAGED}{str(digest)[:16]}-{name.replace('/', '-')}"

    def fetch(self, name: str, digest: str | None) -> bytes | None:
        """The bytes of the part `name`, whose checksum should be `digest`, unverified. None if it is gone."""
        for path in (self._staged(name, digest), self.folder / name):
            with suppress(OSError):
                return path.read_bytes()
        return None

    def change(self, parts: Mapping[str, Content], remove: tuple[str, ...] = (), adopt: tuple[str, ...] = ()) -> None:
        """In one step: write `parts`, drop those that fit `remove`, and list the existing files that fit `adopt`."""
        try:
            if not (self.folder / names.CHECKSUMS).exists() and (unlisted := self._unlisted()):
                self._commit({name: checksum(self.folder / name) for name in unlisted})
            self.settle()
            try:
                self._commit(self._stage(parts, remove, adopt))
            finally:
                self.settle()
        except OSError as error:
            raise cannot_write(self.folder, error) from error

    def _stage(self, parts: Mapping[str, Content], remove: tuple[str, ...], adopt: tuple[str, ...]) -> Checksums:
        before = self.checksums()
        after = {name: digest for name, digest in before.items() if not names.matches(name, remove)}
        after |= {name: checksum(self.folder / name) for name in self.present(adopt)}
        for name, content in parts.items():
            path = self.folder / name
            if name == names.CONFIG and path.exists() and checksum(path) != before.get(name):
                log.warning("%s has been edited, so it is left as it is.", path)
                continue
            if path.exists() and name not in before:
                raise UserError(f"{path} is not this run's own, so it is not replaced. Move it out of the run.")
            with scratch_beside(path) as scratch:
                _fill(scratch, content)
                after[name] = checksum(scratch)
                scratch.replace(self._staged(name, after[name]))
        for name in self.present(remove):
            # Saved forecasts are listed only once they are whole, so they are ours even if they are not listed.
            if name not in after and (name in before or name in names.SAVED_FORECASTS):
                (self.folder / name).replace(self._staged(name, before.get(name)))
        return after

    def _commit(self, checksums: Mapping[str, str | None]) -> None:
        path = self.folder / names.CHECKSUMS
        with scratch_beside(path) as scratch:
            scratch.write_text(json_text({"sha256": dict(sorted(checksums.items()))}), encoding="utf-8")
            scratch.replace(path)

    def settle(self) -> None:
        """Finish the last change if it was committed, and otherwise undo it."""
        staged = set(self.folder.glob(f"{STAGED}*"))
        if not staged:
            return
        for name, digest in self.checksums().items():
            if (path := self._staged(name, digest)) in staged:
                path.replace(self.folder / name)
                staged.remove(path)
        for path in staged:
            path.unlink()
        for split in names.SPLITS:
            with suppress(OSError):  # unless it is empty
                (self.folder / names.results(split)).rmdir()


def _is_entry(name: str, digest: object) -> bool:
    """A listed name must stay inside the folder."""
    return isinstance(digest, str) and digest.isalnum() and not Path(name).anchor and ".." not in Path(name).parts


class MemoryStore:
    """A copy of a run's parts. They are verified when they are used, so a damaged one spoils only what needs it."""

    def __init__(self, checksums: Checksums, held: dict[str, bytes | None]) -> None:
        self.listed = checksums
        self.held = held

    def checksums(self) -> Checksums:
        return dict(self.listed)

    def fetch(self, name: str, digest: str | None) -> bytes | None:
        return self.held[name]

    def change(self, parts: Mapping[str, Content], remove: tuple[str, ...] = (), adopt: tuple[str, ...] = ()) -> None:
        new = {name: _as_bytes(name, content) for name, content in parts.items()}
        kept = [name for name in self.listed if not names.matches(name, remove)]
        self.listed = {name: self.listed[name] for name in kept}
        self.listed |= {name: hashlib.sha256(data).hexdigest() for name, data in new.items()}
        self.held = {name: self.held[name] for name in kept} | new


def _as_bytes(name: str, content: Content) -> bytes:
    if not callable(content):
        return content
    with tempfile.TemporaryDirectory() as folder:
        content(Path(folder, name))
        return Path(folder, name).read_bytes()
