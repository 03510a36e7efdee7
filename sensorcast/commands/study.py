"""Run one of the papers' studies."""

from argparse import ArgumentParser, Namespace

from sensorcast.commands._options import (
    add_config,
    config_changes,
)
from sensorcast.commands.compare import add_comparison


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", help="such as STID/ablation or TSSM/levels")
    add_config(parser, required=False)
    add_comparison(parser)


def run(args: Namespace) -> None:
    from sensorcast.comparing import study

    study(args.name, args.out, args.seeds, config_changes(args), args.gpus, args.published, args.config).require_all()
