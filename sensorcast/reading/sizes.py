"""Measuring what a file unpacks to without holding it, so that a small file cannot fill the memory."""

import zipfile
from dataclasses import dataclass
from math import prod
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sensorcast.reading import limits

_PIECE_BYTES = 2**20
_BATCH_BYTES = 2**27  # the most text that is unpacked at a time
_LARGEST_BATCH = 2**16  # rows


@dataclass
class Tally:
    """The bytes and the cells so far, which are refused as soon as they pass a limit."""

    size: int = 0
    cells: int = 0

    def add(self, size: int, cells: int = 0) -> None:
        self.size += size
        self.cells += cells
        limits.check_size(self.size, self.cells)


def measure_text(stream: IO[bytes], tally: Tally) -> None:
    """A cell ends at a line's end or at the commonest delimiter, and a run of spaces is one delimiter."""
    delimiter = None
    while piece := stream.read(_PIECE_BYTES):
        delimiter = delimiter or max(b",;\t| ", key=piece.count)
        data = np.frombuffer(piece, np.uint8)
        ends = data == delimiter
        if delimiter == ord(" "):
            ends = ends[:-1] & ~ends[1:]
        tally.add(len(piece), int(np.count_nonzero(ends) + np.count_nonzero(data == ord("\n"))))


def measure_zip(stream: IO[bytes], tally: Tally) -> None:
    with zipfile.ZipFile(stream) as archive:
        tally.add(sum(member.file_size for member in archive.infolist()))


def measure_npy(stream: IO[bytes], tally: Tally) -> None:
    first_version = np.lib.format.read_magic(stream) == (1, 0)
    read_header = np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
    shape, _, item = read_header(stream)
    tally.add(prod(shape) * item.itemsize, prod(shape[:2]) * limits.cells_in(item))  # one channel is read


def measure_npz(stream: IO[bytes], tally: Tally) -> None:
    with zipfile.ZipFile(stream) as archive:
        for member in archive.infolist():
            if not member.filename.endswith(".npy"):
                tally.add(member.file_size)
                continue
            with archive.open(member) as array:
                measure_npy(array, tally)


def measure_hdf(stream: IO[bytes], tally: Tally) -> None:
    from sensorcast.reading.hdf import stored_size

    tally.add(*stored_size(stream))


def measure_parquet(stream: IO[bytes], tally: Tally) -> None:
    """The file's description gives all but the size of text that is stored once and used in many rows."""
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(stream)
    about = file.metadata
    chunks = [
        [about.row_group(group).column(at) for group in range(about.num_row_groups)] for at in range(about.num_columns)
    ]
    flat = {field.name for field in file.schema_arrow if not pa.types.is_nested(field.type)}
    texts = []
    for at, parts in enumerate(chunks):
        column = file.schema.column(at)
        if column.path not in flat or not parts:
            continue  # it is never read
        stored = sum(part.total_uncompressed_size for part in parts)
        tally.add(max(stored, about.num_rows * column.length), about.num_rows)
        if column.physical_type == "BYTE_ARRAY":
            texts.append((column.path, parts))
    for name, parts in texts:
        encodings = {encoding for part in parts for encoding in part.encodings}
        if "DELTA_BYTE_ARRAY" in encodings:  # each cell is stored as its difference from the one before
            longest = max(part.total_uncompressed_size for part in parts)
            batches = file.iter_batches(min(max(1, _BATCH_BYTES // longest), _LARGEST_BATCH), columns=[name])
        elif any("DICTIONARY" in encoding for encoding in encodings):
            coded = ParquetFile(stream, metadata=about, read_dictionary=[name])
            batches = (coded.read_row_group(group, [name]) for group in range(about.num_row_groups))
        else:
            continue
        tally.size -= sum(part.total_uncompressed_size for part in parts)
        for batch in batches:
            tally.add(_text_bytes(batch.column(0)))


def _text_bytes(cells: Any) -> int:
    if isinstance(cells, pa.ChunkedArray):
        return sum(map(_text_bytes, cells.chunks))
    if not pa.types.is_dictionary(cells.type):
        return cells.nbytes
    return pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0
