"""The files that `sensorcast predict` writes."""

import logging
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from sensorcast.errors import UserError
from sensorcast.files import output_file, require_replaceable
from sensorcast.forecasting.forecaster import load_to_predict
from sensorcast.text import spreadsheet_safe

log = logging.getLogger("sensorcast")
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


def predict_to_files(
    run: Path,
    data: list[Path],
    out: Path | None,
    plot: Path | bool | None,
    model: Any,
    asked: Mapping[str, Any],
    reading: Mapping[str, Any],
) -> None:
    """The command `predict`. `asked` holds the other arguments of `Forecaster.predict`, by name."""
    picture = (out or Path("forecast")).with_suffix(".png") if plot is True else plot
    if out is not None and not out.name.lower().endswith(ENDINGS):
        raise UserError(f"Cannot write a forecast to {out}. End its name with one of {', '.join(ENDINGS)}.")
    if picture:
        from sensorcast.reporting.forecast import plot_forecast, require_drawable

        require_drawable(picture)
    forecaster = load_to_predict(run, model)
    situation = forecaster.situation(data or None, asked["future"], asked["origin"], reading)
    if out is not None:
        require_replaceable(out, is_forecast_file, forecaster.new_rows.files)
    forecast = forecaster.forecast(
        situation, asked["quantiles"], asked["threshold"], asked["percentile"], asked["explain"]
    )
    write_forecast(forecast, out)
    if forecast.empty:
        log.warning("The forecast has no rows: the data has never had a value at these times of the week.")
    elif out is not None:
        log.info("The forecast, from %s to %s, is in %s", forecast["timestamp"].min(), forecast["timestamp"].max(), out)
    if picture:
        plot_forecast(forecaster.recent(situation), forecast, picture, situation.schema)
        log.info("The picture is %s", picture)
