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
    parser.add_argument("data", type=Path)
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

    asked = {"quantiles": args.quantiles, "threshold": args.threshold, "percentile": args.percentile}
    predict_to_files(args.run, args.data, args.out, args.plot, args.model, asked | reading_options(args))
