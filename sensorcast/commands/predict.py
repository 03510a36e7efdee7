"""Forecast from a run and recent data."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from sensorcast.commands._options import (
    SEVERAL,
    add_reading,
    add_trained,
    reading_options,
)

log = logging.getLogger("sensorcast")


def add_arguments(parser: ArgumentParser) -> None:
    add_trained(parser)
    parser.add_argument("data", nargs="*", type=Path, help="rows that are newer than the run (default: none)")
    parser.add_argument("--future", type=Path, metavar="FILE", help="the known inputs over the horizon")
    parser.add_argument("--origin", metavar="TIME", help="the first time to forecast (default: after the last value)")
    parser.add_argument("--explain", action="store_true", help="add what each input moved the forecast by")
    parser.add_argument("-o", "--out", type=Path, metavar="FORECAST.csv", help="default: standard output")
    parser.add_argument("--plot", nargs="?", const=True, type=Path, metavar="FILE.png", help="draw the forecast")
    parser.add_argument(
        "--threshold", **SEVERAL, default=[], metavar="[NAME=]VALUE", help="add the chance of passing a value"
    )
    parser.add_argument(
        "--percentile", **SEVERAL, default=[], type=float, help="add the chance of passing a training percentile"
    )
    add_reading(parser)


def run(args: Namespace) -> None:
    from sensorcast.files import require_replaceable
    from sensorcast.forecasting.forecaster import load_to_predict
    from sensorcast.forecasting.output import is_forecast_file, require_forecast_name, write_forecast

    out = args.out
    picture = (out or Path("forecast")).with_suffix(".png") if args.plot is True else args.plot
    if out:
        require_forecast_name(out)
    if picture:
        from sensorcast.reporting.forecast import plot_forecast, require_drawable

        require_drawable(picture)
    forecaster = load_to_predict(args.run, args.model)
    situation = forecaster.situation(args.data or None, args.future, args.origin, reading_options(args))
    if out:
        require_replaceable(out, is_forecast_file, forecaster.new_rows.files)
    forecast = forecaster.forecast(situation, args.quantiles, args.threshold, args.percentile, args.explain)
    write_forecast(forecast, out)
    if forecast.empty:
        log.warning("The forecast has no rows: the data has never had a value at these times of the week.")
        return
    if out:
        log.info("The forecast, from %s to %s, is in %s", forecast["timestamp"].min(), forecast["timestamp"].max(), out)
    if picture:
        plot_forecast(forecaster.recent(situation), forecast, picture, situation.schema)
        log.info("The picture is %s", picture)
