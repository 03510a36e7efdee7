"""Fetching a set's raw files from their published addresses, or from a mirror."""

import logging
import os
import re
from pathlib import Path

import pooch
import requests

from sensorcast.datasets.catalogue import CATALOGUE, raw_dir
from sensorcast.errors import UserError
from sensorcast.files import atomic

log = logging.getLogger("sensorcast")

TIMEOUT = 30  # seconds of silence from a server


def download(name: str) -> list[Path]:
    """Fetch the values, and the graph's files where they can be had. Returns the new files."""
    entry = CATALOGUE[name]
    fetched = [_fetch(name, entry.file, entry.sha256)]
    for file in entry.graph_files:
        if not (raw_dir(name) / file).exists():
            try:
                fetched.append(_fetch(name, file, None))
            except UserError as error:
                log.warning("%s has no graph, which only graph models need. %s", name, error)
                break
    return fetched


def _fetch(name: str, file: str, sha256: str | None) -> Path:
    mirror, failures = os.environ.get("SENSORCAST_MIRROR", "").rstrip("/"), []
    urls = [f"{mirror}/{name}/{file}"] if mirror else [url.format(name=name, file=file) for url in CATALOGUE[name].urls]
    for url in urls:
        target = raw_dir(name) / (url.rpartition("/")[2] if url.endswith(".zip") else file)
        log.info("Downloading %s to %s", url, target)
        try:
            with atomic(target) as scratch:
                _retrieve(url, (mirror and _published_hash(url)) or sha256, scratch)
            return target
        except _DownloadError as error:
            failures.append(f"{url} {error}")
    cause = f"Cannot download {file}: {'; '.join(failures)}." if urls else f"{name} has no download address."
    raise UserError(f"{cause} Put {file} in {raw_dir(name)} and run again.")


class _DownloadError(Exception):
    """Completes a sentence that starts with the address."""


def _retrieve(url: str, sha256: str | None, target: Path) -> None:
    try:
        pooch.HTTPDownloader(progressbar=True, timeout=TIMEOUT)(url, str(target), None)
    except requests.HTTPError as error:
        raise _DownloadError(f"answered {str(error).partition(' for url')[0]}") from error
    except requests.exceptions.ChunkedEncodingError as error:
        raise _DownloadError("broke off before the end") from error
    except requests.RequestException as error:
        raise _DownloadError("could not be reached") from error
    if sha256 and (found := pooch.file_hash(target)) != sha256:
        raise _DownloadError(f"sent a file with sha256 {found}, not {sha256}")


def _published_hash(url: str) -> str | None:
    """The hash in `<url>.sha256`, as `sha256sum` writes it."""
    try:
        answer = requests.get(f"{url}.sha256", timeout=TIMEOUT)
    except requests.RequestException:
        return None  # the download itself reports an unreachable mirror
    if not answer.ok:
        return None
    if not (found := re.search(r"\b[0-9a-f]{64}\b", answer.text.lower())):
        raise _DownloadError("has a .sha256 file that holds no hash")
    return found[0]
