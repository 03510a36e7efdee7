"""A forecast as a file."""

import sys
from pathlib import Path

import pandas as pd

from sensorcast.errors import UserError
from sensorcast.files import output_file
from sensorcast.text import spreadsheet_safe

ENDINGS = (".csv", ".csv.gz", ".parquet")
HEADERS = (["timestamp", "series", "forecast"], ["timestamp", "series", "variable", "forecast"])


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def is_forecast_file(path: Path) -> bool:
    """Whether the file at `path` begins with a forecast's columns."""
    try:
        if _is_parquet(path):
            from pyarrow.parquet import read_schema

            columns = read_schema(path).names
        else:
            columns = list(pd.read_csv(path, nrows=0))
    except (OSError, ValueError, EOFError):
        return False
    return any(columns[: len(header)] == header for header in HEADERS)


def write_forecast(forecast: pd.DataFrame, out: Path | None) -> None:
    """To the file `out`, or as CSV to standard output."""
    if out is not None and _is_parquet(out):
        with output_file(out) as scratch:
            return forecast.to_parquet(scratch, index=False)
    safe = forecast.copy(deep=False)
    for column in {"series", "variable"} & set(forecast):
        safe[column] = forecast[column].map({name: spreadsheet_safe(str(name)) for name in forecast[column].unique()})
    if out is None:
        return safe.to_csv(sys.stdout, index=False)
    with output_file(out) as scratch:
        safe.to_csv(scratch, index=False)


def require_forecast_name(out: Path) -> None:
    if not out.name.lower().endswith(ENDINGS):
        raise UserError(f"Cannot write a forecast to {out}. End its name with one of {', '.join(ENDINGS)}.")
