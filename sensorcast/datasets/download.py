"""Fetching files over HTTP, and a set's raw files from their published addresses or a mirror."""

import logging
import os
import re
import time
from collections.abc import Callable
from http import HTTPStatus
from importlib import metadata
from pathlib import Path
from typing import TypeVar

import pooch
import requests

from sensorcast.datasets.catalogue import raw_dir, sensor_set
from sensorcast.datasets.raw_files import has_graph_file
from sensorcast.errors import UserError
from sensorcast.files import atomic

log = logging.getLogger("sensorcast")
Result = TypeVar("Result")

TIMEOUT = 30.0  # seconds of silence from a server
PAUSES = (1.0, 2.0, 4.0)  # seconds before each further try


class DownloadError(UserError):
    """Names an address and what went wrong there. The caller adds the mend."""


def fetch(url: str, target: Path, checksum: str | None = None) -> None:
    """Download `url` to `target`, whole or not at all, with a progress bar.

    `checksum` is a sha256, or `algorithm:digest`. A server's error, a timeout and a broken transfer are tried again.
    """
    downloader = pooch.HTTPDownloader(progressbar=True, timeout=TIMEOUT, headers=_headers())
    with atomic(target) as scratch:
        _with_retries(url, lambda: downloader(url, str(scratch), None))
        if checksum:
            algorithm, _, digest = checksum.rpartition(":")
            algorithm = algorithm or "sha256"
            found = pooch.file_hash(scratch, algorithm)
            if found != digest:
                raise DownloadError(f"{url} sent a file with {algorithm} {found}, not {digest}")


def download(name: str) -> list[Path]:
    """Fetch the values of the set called `name`, and its graph unless the user has one. Returns the new files."""
    listed = sensor_set(name)
    graph_files = () if has_graph_file(name) else listed.graph_files
    fetched = [_fetch_raw_file(name, listed.file, listed.checksum)]
    try:
        for file in graph_files:
            if not (raw_dir(name) / file).exists():
                fetched.append(_fetch_raw_file(name, file, None))
    except UserError as error:
        log.warning("%s has no graph, which only graph models need. %s", name, error)
    return fetched


def _fetch_raw_file(name: str, file: str, checksum: str | None) -> Path:
    mirror = os.environ.get("SENSORCAST_MIRROR", "").rstrip("/")
    urls = (
        [f"{mirror}/{name}/{file}"] if mirror else [url.format(name=name, file=file) for url in sensor_set(name).urls]
    )
    failures = []
    for url in urls:
        target = raw_dir(name) / (url.rpartition("/")[2] if url.endswith(".zip") else file)
        if os.path.lexists(target):
            raise UserError(f"{target} is not a readable file, and may be a broken link. Mend or remove it.")
        log.info("Downloading %s to %s", url, target)
        try:
            published = _published_hash(url) if mirror else None
            fetch(url, target, published or checksum)
            return target
        except DownloadError as error:
            failures.append(str(error))
    cause = f"Cannot download {file}: {'; '.join(failures)}." if urls else f"{name} has no download address."
    raise UserError(f"{cause} Put {file} in {raw_dir(name)} and run again.")


def _published_hash(url: str) -> str | None:
    """The hash in `<url>.sha256`, as `sha256sum` writes it. None if there is no such file."""

    def ask() -> requests.Response:
        answer = requests.get(f"{url}.sha256", timeout=TIMEOUT, headers=_headers())
        if answer.status_code >= HTTPStatus.INTERNAL_SERVER_ERROR:
            answer.raise_for_status()
        return answer

    answer = _with_retries(url, ask)
    if not answer.ok:
        return None
    found = re.search(r"\b[0-9a-f]{64}\b", answer.text.lower())
    if not found:
        raise DownloadError(f"{url} has a .sha256 file that holds no hash")
    return found[0]


def _headers() -> dict[str, str]:
    """Zenodo refuses the default agent of `requests`."""
    try:
        version = metadata.version("sensorcast")
    except metadata.PackageNotFoundError:  # a checkout that is run without being installed
        version = "unknown"
    return {"User-Agent": f"sensorcast/{version}"}


def _with_retries(url: str, request: Callable[[], Result]) -> Result:
    pauses = iter(PAUSES)
    while True:
        try:
            return request()
        except requests.RequestException as error:
            cause, may_pass = _diagnose(error)
            pause = next(pauses, None) if may_pass else None
            if pause is None:
                raise DownloadError(f"{url} {cause}") from error
            log.info("%s %s. Trying again in %g s.", url, cause, pause)
            time.sleep(pause)


def _diagnose(error: requests.RequestException) -> tuple[str, bool]:
    """What went wrong, and whether it may pass by itself."""
    if isinstance(error, requests.HTTPError) and error.response is not None:
        status = error.response.status_code
        busy = status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.TOO_MANY_REQUESTS
        return f"answered {status} {error.response.reason}", busy
    # Silence in the middle of a transfer comes as a ConnectionError, with the timeout as its context.
    if isinstance(error, requests.Timeout) or "timed out" in str(error):
        return "timed out", True
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "broke off before the end", True
    return "could not be reached", False
