"""Take newer rows into a run, and learn from them."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sensorcast.commands._options import add_reading, reading_options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, help="a folder made by fit or train")
    parser.add_argument("data", nargs="+", type=Path, help="rows that are newer than the run")
    parser.add_argument("--model", metavar="PATH.py:CLASS", help="your own class, if the run uses one")
    parser.add_argument("-c", "--config", help="the run's config, if it names other code of your own")
    parser.add_argument("-g", "--gpus", metavar="ID", help="a CUDA device, or cpu (default: the first GPU, if any)")
    add_reading(parser)


def run(args: Namespace) -> None:
    from sensorcast.forecasting.updating import update

    update(args.run, args.data, model=args.model, config=args.config, gpus=args.gpus, **reading_options(args))
