"""Taking charge of a run folder, without spoiling what it holds."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from sensorcast.config.schema import Config
from sensorcast.errors import UserError
from sensorcast.files import PARTIAL, cannot_write, make_folder
from sensorcast.runs import names
from sensorcast.runs.encoding import encode
from sensorcast.runs.first_format import CHECKS
from sensorcast.runs.parts import is_run
from sensorcast.runs.run import Run
from sensorcast.runs.store import FolderStore

log = logging.getLogger("sensorcast")
OUR_FILES = (
    *("*.pt", "data.*", names.CHECKSUMS, names.LOG, names.TRAINING),
    *(*names.FROM_FIT, *names.FROM_DATA, *names.FROM_WEIGHTS),
)


def require_free(folder: Path, identity: str) -> None:
    """Refuse a `folder` whose files a run of this `identity` would spoil."""
    if is_run(folder):
        run = Run.open(folder)
        if run.facts["identity"] != identity and run.trained:
            raise UserError(
                f"{folder} holds a run with other settings or other data, or of a model whose code has changed. "
                "Choose another --out, or delete it."
            )
    elif clash := next((path for pattern in OUR_FILES for path in folder.glob(pattern) if path.name[0] != "."), None):
        raise UserError(
            f"{folder} is not a run folder, and a run could overwrite {clash.name} in it. Choose another --out."
        )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold `folder` against other processes that would write in it, and clear what a killed one has left."""
    lock = FileLock(make_folder(folder) / names.LOCK)
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise UserError(f"Another process is using {folder}. Wait for it, or choose another --out.") from error
    except OSError as error:
        raise cannot_write(folder, error) from error
    try:
        for path in folder.glob(f"{PARTIAL}*"):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
        FolderStore(folder).settle()
        yield
    finally:
        lock.release()


class _LogFile(logging.FileHandler):
    """A full disk is reported once, by the checkpoint that meets it, and not by each line of the log."""

    def flush(self) -> None:
        with suppress(OSError):
            super().flush()

    def close(self) -> None:
        with suppress(OSError):
            super().close()


@contextmanager
def claimed(folder: Path, facts: dict[str, Any]) -> Iterator[None]:
    """Hold `folder` for the run that `facts` describe, and copy the log into it."""
    require_free(folder, facts["identity"])
    with locked(folder):
        require_free(folder, facts["identity"])  # another process may have finished here since the first look
        # A trained run keeps its description until the command is known to be sound.
        if not (is_run(folder) and Run.open(folder).trained):
            write_description(folder, facts)
        try:
            handler = _LogFile(folder / names.LOG, encoding="utf-8", errors="backslashreplace")
        except OSError as error:
            raise cannot_write(folder / names.LOG, error) from error
        log.addHandler(handler)
        try:
            yield
        finally:
            log.removeHandler(handler)
            handler.close()


def scoring_settings(facts: dict[str, Any]) -> dict[str, Any]:
    """The settings in a run's `facts` that change the scores of given weights."""
    return Config.unchecked(facts["config"]).shaping("scores")


def write_description(folder: Path, facts: dict[str, Any]) -> None:
    """Write `facts` as the `run.json` of `folder`. Scores that it would misdescribe go in the same step."""
    if not is_run(folder):
        FolderStore(folder).change({names.DESCRIPTION: encode(names.DESCRIPTION, facts)})
        return
    run = Run.open(folder)
    stale: tuple[str, ...] = ()
    if run.facts["identity"] != facts["identity"] and not run.trained:
        stale = (*names.FROM_WEIGHTS, *names.FROM_DATA)
    elif scoring_settings(run.facts) != scoring_settings(facts):
        stale = names.FROM_WEIGHTS
    if run.facts["format"] == 1:  # what is damaged gets no checksum, and is made again
        stale += tuple(name for name in run.listed() if name in CHECKS and not run.intact(name))
    run.write({names.DESCRIPTION: facts}, remove=stale)
