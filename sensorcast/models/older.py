"""The baselines of BasicTS 0.5.8: their authors' code and tuned configs, fetched on first use.

None of that code is part of this package. A model's folder is run only from a copy in the user's cache, and only
while the digest of all its files is that of the pinned commit.
"""

import hashlib
import logging
import os
import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path

from sensorcast.config.loading import load_config
from sensorcast.config.schema import Config
from sensorcast.errors import UserError
from sensorcast.files import atomic, make_folder
from sensorcast.models.older_digests import DIGESTS

log = logging.getLogger("sensorcast")
PREFIX = "basicts058."
NAMES = tuple(DIGESTS)
RELEASE = "BasicTS-0.5.8"
REPOSITORY = "https://github.com/GestaltCogTeam/BasicTS"
COMMIT = "63fa7192a94c7a59519c0a891f0ad9622f3da37c"
CHECKOUT_VARIABLE = "SENSORCAST_BASICTS_CHECKOUT"
MOST_BYTES = 2**25  # in one model's folder; the largest has about 4 MB
LEFT_OUT = {"__pycache__", ".DS_Store"}  # never copied, so bytecode cannot stand in for a verified source

Files = Mapping[str, bytes]  # by path within a model's folder


def folder_digest(files: Files) -> str:
    """The SHA-256 of the names and contents of `files`. Git may change line ends on Windows, so those do not count."""
    digest = hashlib.sha256()
    for name in sorted(files):
        content = files[name].replace(b"\r\n", b"\n")
        digest.update(f"{name}\0{hashlib.sha256(content).hexdigest()}\n".encode())
    return digest.hexdigest()


def read_folder(folder: Path) -> Files:
    """The files under `folder`, or none if they are too large to be a model's."""
    paths = {path.relative_to(folder): path for path in folder.rglob("*") if path.is_file()}
    kept = {name.as_posix(): path for name, path in paths.items() if not LEFT_OUT & set(name.parts)}
    if sum(path.stat().st_size for path in kept.values()) > MOST_BYTES:
        return {}
    return {name: path.read_bytes() for name, path in kept.items()}


def _read_archive(archive: Path, model: str) -> Files:
    start = f"BasicTS-{COMMIT}/baselines/{model}/"
    try:
        with zipfile.ZipFile(archive) as opened:
            members = [one for one in opened.infolist() if one.filename.startswith(start) and not one.is_dir()]
            kept = [one for one in members if not LEFT_OUT & set(one.filename.split("/"))]
            if sum(one.file_size for one in kept) > MOST_BYTES:
                return {}
            return {one.filename.removeprefix(start): opened.read(one) for one in kept}
    except Exception:  # damage raises errors of many kinds, and the digest then fails
        return {}


def _how_to_clone() -> str:
    return (
        f"On a machine that is online, run `git clone {REPOSITORY} && git -C BasicTS checkout {COMMIT}`. "
        f"Copy that folder here, and name it with --checkout or in {CHECKOUT_VARIABLE}."
    )


def _from_checkout(checkout: Path, model: str) -> Files:
    folder = checkout / "baselines" / model
    if not folder.is_dir():
        raise UserError(f"{checkout} is not a checkout of {RELEASE}: it has no baselines/{model}. {_how_to_clone()}")
    files = read_folder(folder)
    if folder_digest(files) != DIGESTS[model]:
        raise UserError(
            f"{folder} is not as commit {COMMIT[:7]} has it, so it is not run as {model}. Check out that commit, "
            "with no changed or added file in that folder. To run your own version, name its config file instead."
        )
    return files


def _downloaded(cache: Path, model: str) -> Files:
    from sensorcast.datasets.download import DownloadError, fetch

    archive = cache / f"{COMMIT}.zip"
    if not archive.exists():
        mirror = os.environ.get("SENSORCAST_MIRROR", "").rstrip("/")
        url = f"{mirror}/{RELEASE}/{archive.name}" if mirror else f"{REPOSITORY}/archive/{archive.name}"
        log.warning("%s is its authors' code, from %s (Apache 2.0). Downloading %s to %s", model, RELEASE, url, cache)
        try:
            fetch(url, archive)
        except DownloadError as error:
            raise UserError(f"Cannot download {model}: {str(error).rstrip('.')}. {_how_to_clone()}") from error
    files = _read_archive(archive, model)
    if folder_digest(files) != DIGESTS[model]:
        archive.unlink()
        raise UserError(
            f"The download does not hold {model} as commit {COMMIT[:7]} has it, so it was deleted and none of it was "
            f"run. Try again, or use a checkout. {_how_to_clone()}"
        )
    return files


def verified_folder(model: str) -> Path:
    """The folder of the 0.5.8 baseline `model`, with every file as the pinned commit has it."""
    import pooch

    cache = Path(pooch.os_cache("sensorcast")) / RELEASE
    folder = cache / "baselines" / model
    if folder_digest(read_folder(folder)) == DIGESTS[model]:
        return folder
    checkout = os.environ.get(CHECKOUT_VARIABLE)
    files = _from_checkout(Path(checkout).expanduser(), model) if checkout else _downloaded(make_folder(cache), model)
    shutil.rmtree(folder, ignore_errors=True)
    for name, content in files.items():
        with atomic(folder / name) as scratch:
            scratch.write_bytes(content)
    return folder


def config_for(model: str, dataset: str) -> Config:
    """The config that the authors of `model` tuned for `dataset`."""
    folder = verified_folder(model)
    for stem in (dataset, f"{dataset}_LTSF"):
        if (folder / f"{stem}.py").is_file():
            return load_config(folder / f"{stem}.py")
    others = ", ".join(sorted(path.stem for path in folder.glob("*.py")))
    raise UserError(
        f"{RELEASE} has no config of {model} for {dataset}, only {others}. Copy the folder {folder}, "
        "change one of those configs to suit your data, and name that file."
    )
