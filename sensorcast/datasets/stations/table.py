"""From named columns, whether typed or text, to a station's rows."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from sensorcast.datasets.stations.record import VARIABLES, Rows
from sensorcast.errors import UserError

NEEDED = ["DATE", *VARIABLES]
PLACE = ["LATITUDE", "LONGITUDE", "ELEVATION"]
ALIASES = {
    "STATION": ["station", "stationid", "site", "siteid", "uniqueid"],
    "DATE": ["date", "time", "datetime", "timestamp", "ds"],
    "LATITUDE": ["lat"],
    "LONGITUDE": ["lon"],
    "ELEVATION": ["elev"],
}
SPELLINGS = {name.lower().replace("_", ""): name for name in (*NEEDED, *PLACE, "MASK")}
SPELLINGS |= {alias: name for name, aliases in ALIASES.items() for alias in aliases}
BLANKS = ["", "-", "NA", "N/A", "#N/A", "NAN", "NULL", "NONE"]
FLAGS = {"1": True, "1.": True, "1.0": True, "TRUE": True, "0": False, "0.": False, "0.0": False, "FALSE": False}


def column_name(label: object) -> str | None:
    """Our name for a column, whatever its case, spaces and underscores. None for one that we do not read."""
    return SPELLINGS.get(re.sub(r'[\s_"]', "", str(label)).lower())


def find_columns(labels: Sequence[object], needed: list[str], owner: str) -> dict[str, int]:
    """Where each column that we read lies among `labels`."""
    found: dict[str, int] = {}
    for index, name in enumerate(map(column_name, labels)):
        if name in found:
            both = f"{labels[found[name]]!r} and {labels[index]!r}"
            raise UserError(f"{owner} has two columns for {name}: {both}. Keep one that holds all of it.")
        if name:
            found[name] = index
    if absent := [name for name in needed if name not in found]:
        raise UserError(f"{owner} has no column {absent[0]}. It needs {', '.join(needed)}.")
    return found


def table_rows(table: pd.DataFrame, file: str, unit: str = "line") -> Rows:
    """The rows of a table whose columns have our names, and whose index holds the numbers that errors quote."""

    def refuse(wrong: pd.Series, column: str, cause: str) -> None:
        if wrong.any():
            line = wrong.idxmax()
            cell = str(table[column][line])
            raise UserError(f"{file}, {unit} {line}: {column} is {cell!r}, which {cause}. Correct it.")

    times = parse_times(table["DATE"], f"{file}, {unit}")
    refuse(times.isna(), "DATE", "is not a time like 2014-01-31 13:00:00")
    values = np.empty((len(VARIABLES), len(table)), np.float32)
    for row, name in zip(values, VARIABLES, strict=True):
        numbers = parse_numbers(table[name])
        refuse(~as_text(table[name][numbers.isna()]).str.upper().isin(BLANKS), name, "is not a number")
        row[:] = numbers.to_numpy(float, na_value=np.nan).clip(-1e38, 1e38)
    observed = np.ones(values.shape, bool)
    if "MASK" in table:
        codes, texts = pd.factorize(as_text(table["MASK"]))
        flags = [mask_flags(text) for text in texts]
        unread = np.array([one is None for one in flags], bool)
        refuse(pd.Series(unread[codes], table.index), "MASK", "is not five flags like [1 1 0 1 1]")
        observed = np.array(flags, bool).reshape(-1, len(VARIABLES)).T[:, codes]
    naive = times.dt.tz_localize(None).dt.round("s").to_numpy().astype("datetime64[s]")
    return Rows(file, table.index.to_numpy(), naive, values, observed, place(table), unit)


def as_text(cells: pd.Series) -> pd.Series:
    return cells.astype("string").fillna("").str.strip()


def parse_times(text: pd.Series, where: str) -> pd.Series:
    """UTC times, NaT where there is none. One format must fit the whole column."""
    if is_datetime64_any_dtype(text):
        return pd.to_datetime(text, utc=True, cache=False)
    text = as_text(text)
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
                f"{where} {line}: {text[line]!r} could be day first or month first. "
                "Write dates like 2014-01-31 13:00:00."
            )
    return best


def parse_numbers(cells: pd.Series) -> pd.Series:
    if is_numeric_dtype(cells):
        return cells
    text = as_text(cells)
    if text.name == "SLP":  # only pressure reaches the thousands, and it is never near 1
        text = text.str.replace("^1[,.'\u2019\u00a0\u202f ]([0-9]{3})", r"1\1", regex=True)
    return pd.to_numeric(text.str.replace(",", ".").str.replace("\N{MINUS SIGN}", "-"), errors="coerce")


def mask_flags(text: str) -> tuple[bool, ...] | None:
    words = re.findall(r"[^\s,;\[\]()]+", text.upper())
    return tuple(FLAGS[word] for word in words) if len(words) == len(VARIABLES) and set(words) <= set(FLAGS) else None


def place(table: pd.DataFrame) -> tuple[float, float, float]:
    """The first latitude, longitude and elevation that a station's rows give; NaN for any that they lack."""

    def first(name: str) -> float:
        numbers = parse_numbers(table[name].drop_duplicates()).dropna() if name in table else ()
        return float(next(filter(np.isfinite, numbers), np.nan))

    return first("LATITUDE"), first("LONGITUDE"), first("ELEVATION")
