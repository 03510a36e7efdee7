"""Run models over several seeds on the same windows."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sensorcast.commands._options import (
    add_config,
    config_changes,
)


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument(
        "--models", nargs="+", required=True, metavar="MODEL", help="names, config files or path.py:Class"
    )
    add_comparison(parser)


def run(args: Namespace) -> None:
    from sensorcast.comparing import compare

    compare(
        args.config, args.models, args.out, args.seeds, config_changes(args), args.gpus, args.published
    ).require_all()


def add_comparison(parser: ArgumentParser) -> None:
    parser.add_argument("--seeds", type=int, default=3, help="runs of each model (default: 3)")
    parser.add_argument("--published", action="store_true", help="list published figures alongside")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
