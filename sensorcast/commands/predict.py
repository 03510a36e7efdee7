"""Forecast from a run and recent data."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sensorcast.commands._options import (
    SEVERAL,
    add_reading,
    add_trained,
    reading_options,
)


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
    from sensorcast.forecasting.output import predict_to_files

    asked = {
        name: getattr(args, name) for name in ("quantiles", "threshold", "percentile", "future", "origin", "explain")
    }
    predict_to_files(args.run, args.data, args.out, args.plot, args.model, asked, reading_options(args))
