"""Reading, replacing and copying the parts of a run, each with its checksum."""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from sensorcast.errors import UserError
from sensorcast.files import PARTIAL, cannot_write, make_folder
from sensorcast.runs import names
from sensorcast.runs.encoding import REMAKE, decode, encode
from sensorcast.runs.store import STAGED, Checksums, FolderStore, MemoryStore, verified

FORMAT = 2
Self = TypeVar("Self", bound="Parts")


def is_run(folder: Path) -> bool:
    """Whether `folder` holds a run, or claims to."""
    if (folder / names.DESCRIPTION).is_file():
        return True
    return (folder / names.CHECKSUMS).exists() and any(folder.glob(f"{STAGED}*-{names.DESCRIPTION}"))


def _is_for_training(name: str) -> bool:
    return name == names.TABLE or names.epoch_of(name) is not None


class Parts:
    """The files of a run. `folder` is where they lie, or where they were loaded from."""

    def __init__(self, folder: Path, store: FolderStore | MemoryStore) -> None:
        self.folder = folder
        self.store = store

    @classmethod
    def open(cls: type[Self], folder: str | Path) -> Self:
        """The run in `folder`. Its parts are read from there when they are asked for, and written there."""
        folder = Path(folder)
        if not is_run(folder):
            inner = sorted(path.parent for path in folder.glob(f"*/{names.DESCRIPTION}"))
            hint = f"Did you mean {inner[0]}?" if inner else "Give the folder that `fit` or `train` wrote."
            raise UserError(f"{folder} is not a run folder: it has no {names.DESCRIPTION}. {hint}")
        run = cls(folder, FolderStore(folder.absolute()))
        run._require_known_format()
        return run

    @classmethod
    def load(cls: type[Self], folder: str | Path, whole: bool = True) -> Self:
        """The run in `folder`, held in memory. It can be pickled, needs the folder no more, and writes to memory.

        Saved forecasts and logs are left behind. So, unless `whole`, is what only further training needs: the epochs'
        checkpoints and the copy of the data.
        """
        source = Parts.open(folder).store

        def wanted(name: str) -> bool:
            return not names.matches(name, names.SAVED_FORECASTS) and (whole or not _is_for_training(name))

        while True:
            listed = source.checksums()
            held = {name: source.fetch(name, digest) for name, digest in listed.items() if wanted(name)}
            if source.checksums() == listed:  # or else another process has changed the run meanwhile
                break
        run = cls(Path(folder).absolute(), MemoryStore({name: listed[name] for name in held}, held))
        run._require_known_format()
        return run

    def _require_known_format(self) -> None:
        path = self.folder / names.DESCRIPTION
        digest = self.store.checksums().get(names.DESCRIPTION)
        data = self.store.fetch(names.DESCRIPTION, digest)
        facts = decode(path, verified(path, data, None))
        if not isinstance(facts, dict) or facts.get("format") not in range(1, FORMAT + 1):
            raise UserError(f"{path} is not in format {FORMAT} or older. If a newer sensorcast wrote it, upgrade.")
        if facts["format"] > 1 and digest is None:
            raise UserError(f"{self.folder} has lost its {names.CHECKSUMS}. {REMAKE}")
        verified(path, data, digest)
        self.facts: dict[str, Any] = facts  # the content of run.json

    def listed(self) -> list[str]:
        """The names of the parts."""
        return list(self.store.checksums())

    def has(self, name: str) -> bool:
        """Whether the run has a part `name`. One whose file is lost still counts, so that reading it says so."""
        return name in self.store.checksums()

    def intact(self, name: str) -> bool:
        """Whether the run has a part `name` that is as it was written."""
        try:
            self.read(name)
        except UserError:
            return False
        return True

    def read_bytes(self, name: str) -> bytes:
        """The verified bytes of the part `name`."""
        listed = self.store.checksums()
        data = self.store.fetch(name, listed[name]) if name in listed else None
        return verified(self.folder / name, data, listed.get(name))

    def read(self, name: str) -> Any:
        """The verified part `name`: JSON, an array (.npy), a dict of arrays (.npz), a checkpoint (.pt), or bytes."""
        return decode(self.folder / name, self.read_bytes(name))

    def get(self, name: str, default: Any = None) -> Any:
        """`read(name)`, or `default` if the run has no such part."""
        return self.read(name) if self.has(name) else default

    def write(self, parts: Mapping[str, Any], remove: Iterable[str] = ()) -> None:
        """Add or replace `parts`, and drop those that fit the names or patterns in `remove`, all in one step.

        A part is given as `read` returns it, as text, or as a function that writes it to the path that it is given.
        """
        encoded = {}
        for name, part in parts.items():
            try:
                encoded[name] = part if callable(part) else encode(name, part)
            except OSError as error:
                raise cannot_write(self.folder / name, error) from error
        self.store.change(encoded, tuple(remove))
        if names.DESCRIPTION in parts:
            self.facts = decode(Path(names.DESCRIPTION), encode(names.DESCRIPTION, parts[names.DESCRIPTION]))

    def adopt(self, *patterns: str) -> None:
        """Record the checksums of the files that fit `patterns` and were written straight into the folder."""
        self.store.change({}, adopt=patterns)

    def save(self, folder: str | Path) -> Path:
        """Write the run to `folder`, which is new, empty, or holds this very run already."""
        folder = Path(folder).expanduser()
        if self._lies_in(folder):
            return folder
        if self.folder.resolve() in folder.resolve().parents or (
            folder.exists() and (folder.is_file() or any(folder.iterdir()))
        ):
            raise UserError(f"Cannot save to {folder}, which is in use. Choose a new folder outside the run.")
        scratch = make_folder(folder.resolve().parent) / f"{PARTIAL}{folder.resolve().name}"
        try:
            shutil.rmtree(scratch, ignore_errors=True)
            if self._lies_in(self.folder):  # the folder also has what was left behind in loading
                shutil.copytree(self.folder, scratch)
            else:
                FolderStore(make_folder(scratch)).change({name: self.read_bytes(name) for name in self.listed()})
            scratch.replace(folder.resolve())
        except OSError as error:
            raise cannot_write(folder, error) from error
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        return folder

    def _lies_in(self, folder: Path) -> bool:
        """Whether `folder` holds this run unchanged, and no more than loading it may have left behind."""
        other = FolderStore(folder)
        listed: Checksums = other.checksums() if is_run(folder) else {}
        further = listed.keys() - self.store.checksums().keys()
        if not all(_is_for_training(name) or names.matches(name, names.SAVED_FORECASTS) for name in further):
            return False
        return all(
            name in listed and other.fetch(name, listed[name]) == self.store.fetch(name, digest)
            for name, digest in self.store.checksums().items()
        )
