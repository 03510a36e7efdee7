"""Write a run's model to ONNX."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from sensorcast.commands._options import (
    add_trained,
)

log = logging.getLogger("sensorcast")


def add_arguments(parser: ArgumentParser) -> None:
    add_trained(parser)
    parser.add_argument("-o", "--out", type=Path, required=True, metavar="MODEL.onnx")


def run(args: Namespace) -> None:
    from sensorcast.forecasting.forecaster import load

    load(args.run, args.model).export(args.out, args.quantiles)
    log.info("The model is in %s", args.out)
