"""Write a run's model to ONNX."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from sensorcast.commands._options import add_trained

log = logging.getLogger("sensorcast")


def add_arguments(parser: ArgumentParser) -> None:
    add_trained(parser)
    add = parser.add_argument
    add("-o", "--out", type=Path, required=True, metavar="MODEL.onnx")
    add("--from-rows", action="store_true", help="take raw recent rows, so that onnxruntime and numpy are enough")
    add("--years", type=float, metavar="N", help="with --from-rows, how long its calendar lasts (default: up to 10)")


def run(args: Namespace) -> None:
    from sensorcast.forecasting.forecaster import load_to_predict

    forecaster = load_to_predict(args.run, args.model)
    forecaster.export(args.out, args.quantiles, from_rows=args.from_rows, years=args.years)
    log.info("The model is in %s", args.out)
