"""Parsing one station's CSV in the WEATHER-5K layout."""

import csv
import io
import re

import numpy as np
import pandas as pd

from sensorcast.datasets.stations.record import VARIABLES, Rows
from sensorcast.datasets.stations.table import NEEDED, PLACE, column_name, find_columns, mask_flags, table_rows
from sensorcast.errors import UserError


def has_header(start: bytes, needed: list[str] = NEEDED) -> bool:
    """Whether the first bytes of a file name a station's columns."""
    cells = re.findall(r"[\w ]+", start.decode("ascii", "ignore").replace("\0", ""))
    return set(needed) <= set(map(column_name, cells))


def parse_csv(data: bytes, file: str) -> Rows:
    return parse_regular(data, file) or parse_any(data, file)


def parse_regular(data: bytes, file: str) -> Rows | None:
    """The fast path, which releases the GIL. It declines whatever is not written as the data set writes it."""
    import pyarrow as pa
    import pyarrow.csv

    types = {"DATE": pa.timestamp("s"), "MASK": pa.dictionary(pa.int32(), pa.string())}
    types |= dict.fromkeys(VARIABLES, pa.float32())
    try:
        header, cells = (line.decode("utf-8-sig").strip().split(",") for line in data[:4096].splitlines()[:2])
        first = {name: cell for name, cell in zip(map(column_name, header), cells, strict=True) if name}
        if "STATION" in first or len(first) != sum(column_name(label) is not None for label in header):
            return None
        latitude, longitude, elevation = (float(first.get(name, "nan").strip('"')) for name in PLACE)
        if not np.isfinite(latitude + longitude) and "LATITUDE" in first:
            return None
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(use_threads=False),
            pyarrow.csv.ParseOptions(ignore_empty_lines=False),  # so that a row's number gives its line
            pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=[""]),
        )
        masks = table["MASK"].combine_chunks()
    except (ValueError, KeyError):
        return None
    flags = [mask_flags(text) for text in masks.dictionary.to_pylist()]
    if None in flags or table["DATE"].null_count:
        return None
    values = np.stack([table[name].to_numpy() for name in VARIABLES])
    observed = np.array(flags, bool).T.take(masks.indices.to_numpy(), axis=1)
    lines = np.arange(len(table)) + 2
    return Rows(file, lines, table["DATE"].to_numpy(), values, observed, (latitude, longitude, elevation))


def parse_any(data: bytes, file: str) -> Rows:
    """The slow path, for files that were saved again by a spreadsheet or edited. It names the line of any fault."""
    table = text_table(data, file)
    if "STATION" in table and table["STATION"].nunique() > 1:
        raise UserError(f"{file} holds several stations. Save one file for each, named <id>.csv, in one folder.")
    return table_rows(table, file)


def text_table(data: bytes, file: str) -> pd.DataFrame:
    """The cells of the columns that we read, as stripped text, indexed by line."""
    from charset_normalizer import from_bytes

    lines = io.StringIO(str(from_bytes(data).best()), newline=None).readlines()
    headers = (number for number, line in enumerate(lines[:50]) if has_header(line.encode()))
    top = next(headers, None)
    if top is None:
        raise UserError(f"{file}, line 1: the header must name the columns {', '.join(NEEDED)}.")
    reader = csv.reader(lines[top:], delimiter=max(",;\t|", key=lines[top].count), skipinitialspace=True)
    header = [cell.strip() for cell in next(reader)]
    columns = find_columns(header, NEEDED, f"{file}, line {top + 1}: the header")
    width = max(index for name, index in columns.items() if name not in PLACE) + 1
    rows, line = {}, top + 2
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells) and not cells[0].startswith("#") and cells != header:
                if len(cells) < width or any(cells[len(header) :]):
                    raise csv.Error(f"the row has {len(cells)} cells and the header {len(header)}")
                rows[line] = [cells[index] if index < len(cells) else "" for index in columns.values()]
            line = top + reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{file}, line {line}: {error}. Correct or remove that row.") from error
    return pd.DataFrame(list(rows.values()), list(rows), list(columns), dtype=object)
