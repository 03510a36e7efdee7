"""Writing files whole or not at all, and never over a file that is someone else's."""

import errno
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sensorcast.errors import UserError

PARTIAL = ".partial-"  # starts the name of a file that is still being written
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
CHUNK_BYTES = 2**20


def cannot_write(path: Path, error: OSError) -> UserError:
    """The message for an `error` in writing `path`."""
    mend = "Free some space, and run the command again." if error.errno in NO_ROOM else "Choose a writable place."
    return UserError(f"Cannot write {path}: {error.strerror or error}. {mend}")


def make_folder(folder: Path) -> Path:
    """Create `folder` and its parents, unless it exists."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot create the folder {folder}: {error.strerror}. Choose a writable place.") from error
    return folder


def checksum(path: Path) -> str:
    """The SHA-256 of the file at `path`."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """Yield an empty file beside `path`, and remove it afterwards unless it has been renamed."""
    # The suffix is kept because NumPy, pandas and Matplotlib choose a format by it.
    scratch = make_folder(path.parent) / f"{PARTIAL}{os.getpid()}-{path.name}"
    try:
        scratch.touch()
        try:
            yield scratch
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise cannot_write(path, error) from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which replaces `path` only if the block finishes. Its mode and symbolic links are kept."""
    with scratch_beside(path.resolve() if path.is_symlink() else path) as scratch:
        yield scratch
        if path.is_file():
            shutil.copymode(path, scratch)
        scratch.replace(path.resolve())


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` in UTF-8, whole or not at all."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def json_text(content: Any) -> str:
    """`content` as the JSON that our files hold."""
    return json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def write_json(path: Path, content: Any) -> None:
    """Write `content` to `path` as JSON, whole or not at all."""
    write_text(path, json_text(content))


def read_json(path: Path) -> Any:
    """The content of the JSON file at `path`."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read {path}: {error}") from error


def require_replaceable(path: Path, is_ours: Callable[[Path], bool], inputs: Iterable[Path] = ()) -> None:
    """Refuse an output `path` that holds something which the command did not write.

    `is_ours` tells from an existing file whether it is an earlier output of the same kind. `inputs` are the files that
    the command reads, which are refused whatever they look like.
    """
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a file for the output.")
    if not path.is_file() or not path.stat().st_size:
        return
    if any(source.exists() and path.samefile(source) for source in inputs):
        raise UserError(f"{path} is an input of this command, so it is not replaced. Choose another name.")
    if not is_ours(path):
        raise UserError(f"{path} is not an earlier output of this command. Choose another name, or remove it first.")


@contextmanager
def output_file(path: Path) -> Iterator[Path]:
    """Like `atomic`, for a path that a user named. It also keeps hard links, and writes into a pipe or a device."""
    if not path.exists() or (path.is_file() and path.stat().st_nlink == 1):
        with atomic(path) as scratch:
            yield scratch
        return
    try:
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder, path.name)
            yield scratch
            with scratch.open("rb") as source, path.open("wb") as target:
                shutil.copyfileobj(source, target)
    except OSError as error:
        raise cannot_write(path, error) from error


class OutputFolder:
    """A folder that may hold a user's files beside ours. It keeps the checksums of ours, to tell the two apart.

    `inherited` names the files that a version which kept no checksums is known to have written in `folder`.
    """

    RECORD = ".sensorcast-files.json"

    def __init__(self, folder: Path, inherited: Iterable[str] = ()) -> None:
        self.folder = folder
        self.written: dict[str, list[str]]
        if (folder / self.RECORD).exists():
            self.written = read_json(folder / self.RECORD)
        else:
            self.written = {name: [checksum(folder / name)] for name in inherited if (folder / name).is_file()}

    def is_ours(self, name: str) -> bool:
        """Whether the file `name` exists and is as we wrote it."""
        path = self.folder / name
        return path.is_file() and checksum(path) in self.written.get(name, ())

    def require_free(self, *names: str) -> None:
        """Refuse if any of `names` is a file that we did not write, or that has been edited since."""
        for name in names:
            if (self.folder / name).exists() and not self.is_ours(name):
                cause = "has been edited since sensorcast wrote it" if name in self.written else "is not sensorcast's"
                raise UserError(
                    f"{self.folder / name} {cause}, so it is not replaced. Move it, or choose another --out."
                )

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yield a scratch path that becomes the file `name`, as `output_file` does."""
        self.require_free(name)
        path = self.folder / name
        with output_file(path) as scratch:
            yield scratch
            # Both versions count as ours, since the process may be killed before the new one is in place.
            self.written[name] = [checksum(version) for version in (scratch, path) if version.exists()]
            write_json(self.folder / self.RECORD, self.written)

    def write_text(self, name: str, text: str) -> None:
        """Write `text` as the file `name`."""
        with self.writing(name) as scratch:
            scratch.write_text(text, encoding="utf-8")
