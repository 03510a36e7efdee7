"""The files that `sensorcast predict` writes."""

import logging
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from sensorcast.errors import UserError
from sensorcast.files import atomic
from sensorcast.forecasting.forecaster import load
from sensorcast.text import spreadsheet_safe

log = logging.getLogger("sensorcast")
ENDINGS = (".csv", ".csv.gz", ".parquet")


def _check(out: Path, data: Path, run: Path) -> None:
    if not out.name.lower().endswith(ENDINGS):
        raise UserError(f"Cannot write a forecast to {out}. End its name with one of {', '.join(ENDINGS)}.")
    if out.exists() and any(one.exists() and out.samefile(one) for one in (data, *run.glob("data.*"))):
        raise UserError(f"{out} holds data, and the forecast would overwrite it. Choose another -o.")


def write_forecast(forecast: pd.DataFrame, out: Path | None) -> None:
    if out is not None and out.suffix.lower() == ".parquet":
        with atomic(out) as scratch:
            return forecast.to_parquet(scratch, index=False)
    names = forecast["series"]
    safe = forecast.assign(series=names.map({name: spreadsheet_safe(name) for name in names.unique()}))
    if out is None:
        return safe.to_csv(sys.stdout, index=False)
    with atomic(out) as scratch:
        safe.to_csv(scratch, index=False)


def predict_to_files(
    run: Path, data: Path, out: Path | None, plot: Path | bool | None, model: Any, options: Mapping[str, Any]
) -> None:
    picture = (out or Path("forecast")).with_suffix(".png") if plot is True else plot
    if out is not None:
        _check(out, data, run)
    if picture:
        from sensorcast.reporting.forecast import image_kind, plot_forecast

        image_kind(picture)
    forecaster, reading = load(run, model), dict(options)
    asked = [reading.pop(name) for name in ("quantiles", "threshold", "percentile")]
    origin = forecaster.origin(data, reading)
    forecast = forecaster.forecast(origin, *asked)
    write_forecast(forecast, out)
    if out is not None:
        log.info("The forecast, from %s to %s, is in %s", *forecast["timestamp"].iloc[[0, -1]], out)
    if picture:
        plot_forecast(forecaster.recent(origin), forecast, picture)
        log.info("The picture is %s", picture)
