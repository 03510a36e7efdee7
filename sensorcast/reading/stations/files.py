"""What the reading of stations asks of a file."""

import os
import re

from sensorcast.errors import UserError
from sensorcast.reading.finding import DataFile, reporting

MAX_FILE_BYTES = 2**28  # 40 times a WEATHER-5K file
HEAD_BYTES = 2**15  # GHCNh's header alone is 11 kB
HEAD_LINES = 50
TABLE_SUFFIX = re.compile(r"\.((csv|tsv|psv|txt)(\.gz)?|parquet|pq)$", re.IGNORECASE)


def name_of(file: DataFile) -> str:
    """The name of `file`, without its folders."""
    return os.path.basename(file.label)


def stem(name: str) -> str:
    """A file's `name` without its suffix."""
    return TABLE_SUFFIX.sub("", name)


def is_parquet(file: DataFile) -> bool:
    """Whether the name of `file` says Parquet."""
    return file.suffix in (".parquet", ".pq")


def stamp_of(file: DataFile) -> str:
    """Changes whenever the content of `file` may have. Hashing all of WEATHER-5K at each use would take minutes."""
    if file.member:
        return f"{name_of(file)} {file.member.file_size} {file.member.CRC}"
    with reporting(file.label):
        stat = file.path.stat()
    return f"{name_of(file)} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"


def read_whole(file: DataFile) -> bytes:
    """The unpacked content of `file`."""
    limit = min(MAX_FILE_BYTES + 1, file.most_bytes())  # asking for more than there is costs more than the read itself
    with file.open() as stream:
        data = stream.read(limit)
    if len(data) > MAX_FILE_BYTES:
        raise UserError(
            f"{file.label} is over the limit of {MAX_FILE_BYTES >> 20} MB for one file of stations. "
            "Use a file for each station or year."
        )
    return data


def first_lines(file: DataFile) -> list[str]:
    """The ASCII in the first lines of `file`, which is enough to see a header in any encoding."""
    with file.open() as stream:
        head = stream.read(HEAD_BYTES)
    return head.decode("ascii", "ignore").replace("\0", "").splitlines()[:HEAD_LINES]
