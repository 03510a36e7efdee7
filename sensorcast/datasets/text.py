"""Delimited text that holds numbers, with or without a header and a first column of dates.

Faults are `ValueError`s that name the line; callers add the file and the mend.
"""

import csv
import io
import re
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes
from pandas.tseries.api import guess_datetime_format

NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
NO_CONTENT = re.compile(r"""[\s,;|"]*$|\s*#(?![A-Z]+[/!?])""")  # a comment, but not #DIV/0!
GAPS = ("", "nan", "na", "n/a", "null")
DECIMAL_COMMA = re.compile(r"\d,(?!\d{3}\b)\d")  # 1,234 alone could be a thousand


def read_text_table(data: bytes) -> pd.DataFrame:
    """Indexed by the dates if there are any, else by line number. With no header, columns count from 0."""
    decoded = from_bytes(data).best()
    if decoded is None:
        raise ValueError("it is not text")
    numbered = enumerate(re.split(r"\r*\n|\r", str(decoded)), 1)
    lines = {number: line for number, line in numbered if not NO_CONTENT.match(line)}
    if not lines:
        raise ValueError("it is empty")
    sample = list(lines.values())[len(lines) // 2 :][:200]
    delimiter = next((mark for mark in "\t;|," if mark in sample[0]), " ")

    def cells(line: str) -> list[str]:
        row = next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True))
        return [cell.strip() for cell in row]

    width, dated = len(cells(sample[0])), _is_date(cells(sample[0])[0])
    header = _pop_header(lines, cells, width, dated)
    for number, line in lines.items():
        if line.count(delimiter) != width - 1 and (found := len(cells(line))) != width:
            raise ValueError(f"line {number} has {found} cells, and the others have {width}")
    decimal = "," if delimiter != "," and any(map(DECIMAL_COMMA.search, sample)) else "."
    table = pd.read_csv(
        io.BytesIO("\n".join(lines.values()).encode()),
        sep=delimiter,
        decimal=decimal,
        header=None,
        dtype={0: str} if dated else None,
        skipinitialspace=True,
        low_memory=False,
    ).set_axis(list(lines))
    dates = _dates(table.pop(0).str.strip()) if dated else None
    table = _numbers(table, decimal)
    while len(table.columns) and table.iloc[:, -1].isna().all() and not (header and header[table.columns[-1]]):
        table = table.iloc[:, :-1]  # from delimiters at the ends of the lines
    names = [header[column] for column in table] if header else []
    table.columns = pd.Index(names if any(names[1:] or names) else range(table.shape[1]))
    return table if dates is None else table.set_axis(dates)


def _is_date(cell: str) -> bool:
    return len(re.findall(r"\d+", cell)) > 1 and not NUMBER.fullmatch(cell)


def _pop_header(lines: dict[int, str], cells: Callable[[str], list[str]], width: int, dated: bool) -> list[str]:
    """Remove the titles and the header above the first row of data. A header may be numbers, as sensors' ids are."""
    header: list[str] = []
    for number in list(lines)[:50]:
        row = cells(lines[number])
        counting = width > 3 and row == [str(column) for column in range(width)]  # how pandas heads a bare array
        numbers = [NUMBER.fullmatch(cell) or cell.lower() in GAPS for cell in row]
        starts_as_data = _is_date(row[0]) or (numbers[0] and not dated)
        if starts_as_data and len(row) == width and 2 * sum(map(bool, numbers[1:])) >= width - 1 and not counting:
            return header
        if sum(map(bool, row)) > sum(map(bool, header)):  # titles fill fewer cells
            header = row + [""] * width
        del lines[number]
    raise ValueError("it does not start with rows of numbers")


def _numbers(table: pd.DataFrame, decimal: str) -> pd.DataFrame:
    for column in table.select_dtypes(exclude="number"):
        text = table[column].astype("string").str.strip().replace("", None)
        # Swapping the marks makes a stray point among decimal commas fail.
        numbers = pd.to_numeric(text.str.translate({44: ".", 46: ","}) if decimal == "," else text, errors="coerce")
        if len(wrong := text[numbers.isna() & text.notna()]):
            raise ValueError(f"line {wrong.index[0]}, column {column + 1} holds {wrong.iloc[0]!r}, not a number")
        table[column] = numbers.to_numpy(float, na_value=np.nan)
    return table


def _dates(text: pd.Series) -> pd.DatetimeIndex:
    """Year first, or whichever of day first and month first fits every row."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pandas warns when it overrules the order asked for
        guesses = {guess_datetime_format(str(text.iloc[0]), dayfirst) for dayfirst in (False, True)}
    formats = ["ISO8601"] if re.match(r"\d{4}[-/]", str(text.iloc[0])) else [form for form in guesses if form]
    readings = [pd.to_datetime(text, format=form, errors="coerce") for form in formats or ["ISO8601"]]
    whole = [reading for reading in readings if reading.notna().all()]
    if not whole:
        line = max(reading.isna().idxmax() for reading in readings)
        raise ValueError(f"line {line} starts with {text[line]!r}, not a time such as 2016-07-01 00:00:00")
    if not whole[0].equals(whole[-1]):
        raise ValueError(f"a date such as {text.iloc[-1]!r} may have its day or its month first; write the year first")
    return pd.DatetimeIndex(whole[0]).rename(None)
