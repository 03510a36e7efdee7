"""Parsing one station's CSV in the WEATHER-5K layout."""

import csv
import io
import re
import warnings

import numpy as np
import pandas as pd

from sensorcast.data.stations.record import VARIABLES, Rows
from sensorcast.errors import UserError

NEEDED = ["DATE", *VARIABLES]
BLANKS = ["", "-", "NA", "N/A", "#N/A", "NAN", "NULL", "NONE"]
FLAGS = {"1": True, "1.": True, "1.0": True, "TRUE": True, "0": False, "0.": False, "0.0": False, "FALSE": False}


def has_header(start: bytes) -> bool:
    """Whether the first bytes of a file name a station's columns."""
    return set(NEEDED) <= set(re.findall(r"\w+", start.decode("ascii", "ignore").replace("\0", "").upper()))


def parse_csv(data: bytes, file: str) -> Rows:
    return parse_regular(data, file) or parse_any(data, file)


def parse_regular(data: bytes, file: str) -> Rows | None:
    """The fast path, which releases the GIL. It declines whatever is not written as the data set writes it."""
    import pyarrow as pa
    import pyarrow.csv

    types = {"DATE": pa.timestamp("s"), "MASK": pa.dictionary(pa.int32(), pa.string())}
    types |= dict.fromkeys(VARIABLES, pa.float32())
    try:
        head = [line.decode("utf-8-sig").strip().split(",") for line in data[:4096].splitlines()[:2]]
        first = dict(zip(*head, strict=True))
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(use_threads=False),
            pyarrow.csv.ParseOptions(ignore_empty_lines=False),  # so that a row's number gives its line
            pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types)),
        )
        masks = table["MASK"].combine_chunks()
    except (ValueError, KeyError):
        return None
    flags = [mask_flags(text) for text in masks.dictionary.to_pylist()]
    if None in flags or table["DATE"].null_count or len(first) != len(head[0]):
        return None
    values = np.stack([table[name].to_numpy() for name in VARIABLES])
    observed = np.array(flags, bool).T.take(masks.indices.to_numpy(), axis=1)
    return Rows(file, np.arange(len(table)) + 2, table["DATE"].to_numpy(), values, observed, place(first))


def parse_any(data: bytes, file: str) -> Rows:
    """The slow path, for files that were saved again by a spreadsheet or edited. It names the line of any fault."""
    table = text_table(data, file)

    def refuse(wrong: pd.Series, column: str, cause: str) -> None:
        if wrong.any():
            line = wrong.idxmax()
            raise UserError(f"{file}, line {line}: {column} is {table[column][line]!r}, which {cause}. Correct it.")

    times = parse_times(table["DATE"], file)
    refuse(times.isna(), "DATE", "is not a time like 2014-01-31 13:00:00")
    values = np.empty((len(VARIABLES), len(table)), np.float32)
    for row, name in zip(values, VARIABLES, strict=True):
        numbers = parse_numbers(table[name])
        refuse(numbers.isna() & ~table[name].str.upper().isin(BLANKS), name, "is not a number")
        row[:] = numbers.clip(-1e38, 1e38)
    observed = np.ones(values.shape, bool)
    if "MASK" in table:
        flags = table["MASK"].astype(object).map({text: mask_flags(text) for text in table["MASK"].unique()})
        refuse(flags.isna(), "MASK", "is not five flags like [1 1 0 1 1]")
        observed = np.array(flags.tolist(), bool).reshape(-1, len(VARIABLES)).T
    naive = times.dt.tz_localize(None).dt.round("s").to_numpy().astype("datetime64[s]")
    first = table.iloc[0].to_dict() if len(table) else {}
    return Rows(file, table.index.to_numpy(), naive, values, observed, place(first))


def text_table(data: bytes, file: str) -> pd.DataFrame:
    """The cells under the header as stripped text, indexed by line."""
    from charset_normalizer import from_bytes

    lines = io.StringIO(str(from_bytes(data).best()), newline=None).readlines()
    headers = (number for number, line in enumerate(lines[:50]) if has_header(line.encode()))
    top = next(headers, None)
    if top is None:
        raise UserError(f"{file}, line 1: the header must name the columns {', '.join(NEEDED)}.")
    reader = csv.reader(lines[top:], delimiter=max(",;\t|", key=lines[top].count), skipinitialspace=True)
    names = [name.strip().upper() for name in next(reader)]
    for name in [*NEEDED, "MASK"]:
        if names.count(name) > 1 or (name in NEEDED and name not in names):
            raise UserError(f"{file}, line {top + 1}: the header must have one column named {name}.")
    width = max(index for index, name in enumerate(names) if name in [*NEEDED, "MASK"]) + 1
    rows, line = {}, top + 2
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells) and not cells[0].startswith("#") and [cell.upper() for cell in cells] != names:
                if len(cells) < width or any(cells[len(names) :]):
                    raise csv.Error(f"the row has {len(cells)} cells and the header {len(names)}")
                rows[line] = (cells + [""] * len(names))[: len(names)]
            line = top + reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{file}, line {line}: {error}. Correct or remove that row.") from error
    table = pd.DataFrame(list(rows.values()), list(rows), names, dtype=object)
    return table.loc[:, ~table.columns.duplicated()]


def parse_times(text: pd.Series, file: str) -> pd.Series:
    """UTC times, NaT where there is none. One format must fit the whole column."""
    readings = [pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")]
    if len(text) and readings[0].isna().mean() > 0.5:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # pandas remarks on a guess that goes against `dayfirst`
            samples = text.iloc[:: max(1, len(text) // 20)]
            guess = pd.tseries.api.guess_datetime_format
            formats = {guess(sample, dayfirst=first) for sample in samples for first in (False, True)}
        timed = sorted(form for form in formats if form and "%M" in form and not form.startswith("%Y-%d"))
        readings += [pd.to_datetime(text, format=form, utc=True, errors="coerce") for form in timed]
    best, *others = sorted(readings, key=lambda times: times.isna().sum())
    for other in others:
        if other.notna().all() and (other != best).any():
            line = (other != best).idxmax()
            raise UserError(
                f"{file}, line {line}: {text[line]!r} could be day first or month first. "
                "Write dates like 2014-01-31 13:00:00."
            )
    return best


def parse_numbers(text: pd.Series) -> pd.Series:
    if text.name == "SLP":  # only pressure reaches the thousands, and it is never near 1
        text = text.str.replace(r"^1[,.'\s](?=\d{3})", "1", regex=True)
    return pd.to_numeric(text.str.replace(",", ".").str.replace("\N{MINUS SIGN}", "-"), errors="coerce")


def mask_flags(text: str) -> tuple[bool, ...] | None:
    words = re.findall(r"[^\s,;\[\]()]+", text.upper())
    return tuple(FLAGS[word] for word in words) if len(words) == len(VARIABLES) and set(words) <= set(FLAGS) else None


def place(row: dict[str, str]) -> tuple[float, float, float]:
    cells = (row.get(name, "").strip('" ').replace(",", ".") for name in ("LATITUDE", "LONGITUDE"))
    latitude, longitude = (float(pd.to_numeric(cell, errors="coerce")) for cell in cells)
    return latitude, longitude, np.nan
