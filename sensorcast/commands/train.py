"""Train, or resume, from a config."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sensorcast.commands._gpus import spread_over_gpus
from sensorcast.commands._options import add_config, config_changes


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--out", type=Path, metavar="RUN")
    parser.add_argument("--save-results", action="store_true", help="write the forecasts as .npy files")


def run(args: Namespace) -> None:
    from sensorcast.config import load_config
    from sensorcast.runners import launch

    config = load_config(args.config, config_changes(args))
    spread_over_gpus(args)
    launch.train(config, args.out, args.gpus)
