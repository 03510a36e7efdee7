"""Deciding when a prepared folder can be used, and bringing it up to date when it cannot."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from sensorcast.data.panel import Panel
from sensorcast.datasets import store
from sensorcast.datasets.catalogue import CATALOGUE, data_dir, raw_dir, unknown_set
from sensorcast.datasets.download import download
from sensorcast.datasets.foreign import is_foreign, is_release_folder, open_foreign
from sensorcast.datasets.raw import read_raw
from sensorcast.datasets.sources import Sources, find_sources
from sensorcast.errors import UserError
from sensorcast.files import make_folder

log = logging.getLogger("sensorcast")


def open_table(name: str) -> Panel:
    """A data set in its own units. It is prepared first if its folder is absent, damaged or stale."""
    folder = data_dir() / name
    return open_foreign(folder) if is_foreign(folder) else _up_to_date(name, None)


def prepare_table(
    name: str, basicts: bool = False, ratios: Sequence[float] | None = None, each_series: bool | None = None
) -> Path:
    """Bring a set's folder up to date and return it. The split and the scaling default to the set's usual ones."""
    folder = data_dir() / name
    if not is_foreign(folder):
        usual = _usual_options(name)
        ratios = usual.ratios if ratios is None else [float(ratio) for ratio in ratios]
        if len(ratios) != 3 or ratios[0] <= 0 or min(ratios) < 0 or not math.isclose(sum(ratios), 1, abs_tol=1e-6):
            raise UserError(f"The split {ratios} must be three shares that add up to 1, such as [0.6, 0.2, 0.2].")
        _up_to_date(name, store.Options(ratios, usual.each_series if each_series is None else each_series, basicts))
    elif basicts and is_release_folder(folder):
        raise UserError(f"The STID release prepared {folder}, so nothing is written there. Choose another --data-dir.")
    else:
        open_foreign(folder)
        log.info("%s was prepared by another program. It is readable, and is left as it is.", folder)
    return folder


def _usual_options(name: str) -> store.Options:
    if name not in CATALOGUE:
        raise unknown_set(name)
    settings = CATALOGUE[name].settings
    return store.Options(list(settings.train_val_test_ratio), settings.norm_each_channel, basicts=False)


@dataclass(frozen=True)
class _State:
    sources: Sources | None
    manifest: store.Manifest | None
    options: store.Options  # what the folder should hold
    panel: Panel | None  # what it holds, if that is whole and still the raw files' data
    problem: str | None  # why it must be written


def _inspect(name: str, wanted: store.Options | None) -> _State:
    folder, usual = data_dir() / name, _usual_options(name)
    sources, manifest = find_sources(name), store.read_manifest(folder)
    if manifest is None:
        return _State(sources, None, wanted or usual, None, "it has no usable manifest")
    # BasicTS's layout, once written, is kept in step with the pickles.
    options = replace(wanted, basicts=wanted.basicts or manifest.options.basicts) if wanted else manifest.options
    if sources and sources.hashes != manifest.sources:
        return _State(sources, manifest, options, None, "its raw files have changed")
    damaged = store.damaged_files(folder, manifest)
    panel = None if store.GRAPH in damaged else store.load(folder, manifest)
    if damaged or panel is None:
        return _State(sources, manifest, options, panel, f"{min(damaged, default=store.MANIFEST)} is damaged or absent")
    return _State(
        sources, manifest, options, panel, None if options == manifest.options else "other settings are asked"
    )


def _up_to_date(name: str, wanted: store.Options | None) -> Panel:
    state = _inspect(name, wanted)  # no lock yet: a finished folder may be read-only
    if state.problem:
        del state
        with _locked(data_dir() / name):
            state = _inspect(name, wanted)  # another process may have done the work meanwhile
            if state.problem:
                state = _rewrite(name, state)
    assert state.panel and state.manifest
    entry, (file, digest) = CATALOGUE[name], next(iter(state.manifest.sources.items()))
    if entry.sha256 and digest != entry.sha256:
        log.warning("%s comes from %s, whose hash differs from the official file's. Its shape is right.", name, file)
    return state.panel


def _rewrite(name: str, state: _State) -> _State:
    folder = data_dir() / name
    log.info("Preparing %s%s", folder, f" again: {state.problem}" if (folder / store.DATA).exists() else "")
    if state.panel and state.manifest:
        panel, hashes = state.panel, state.manifest.sources
    elif state.sources:
        panel, hashes = read_raw(name, state.sources), state.sources.hashes
    else:
        panel, hashes = _read_download(name)
    manifest = store.save(folder, panel, state.options, hashes, state.manifest.files if state.manifest else ())
    return _State(state.sources, manifest, state.options, panel, None)


def _read_download(name: str) -> tuple[Panel, dict[str, str]]:
    fetched = download(name)
    sources = find_sources(name)
    assert sources
    try:
        return read_raw(name, sources), sources.hashes
    except UserError as error:
        for file in fetched:
            file.unlink()  # or the next run would take it for the user's own
        raise UserError(f"The download was unusable, and has been removed. {error}") from error


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = FileLock(make_folder(folder) / ".lock")
    try:
        try:
            lock.acquire(timeout=0)
        except Timeout:
            log.info("Waiting for another process to prepare %s", folder)
            lock.acquire()
    except OSError as error:
        raise UserError(f"Cannot write in {folder}: {error.strerror}. Choose a writable --data-dir.") from error
    try:
        for leftover in (*folder.glob(".partial-*"), *raw_dir(folder.name).glob(".partial-*")):
            leftover.unlink()  # from a run that was killed
        yield
    finally:
        lock.release()
