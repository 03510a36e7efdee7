"""Search for a config's best settings on validation data."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sensorcast.commands._options import SEVERAL, add_config, config_changes


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_config(parser)
    add("--trials", type=int, default=20, metavar="N", help="runs in all (default: 20)")
    add(
        "--space",
        **SEVERAL,
        metavar="KEY=VALUES",
        help="what to vary, as KEY=LOW..HIGH, KEY=LOW..HIGH:log or KEY=[A,B] (default: what the model declares)",
    )
    add("--time-limit", type=float, metavar="SECONDS", help="stop the search after this long")
    add("--seed", type=int, help="of the search, and of each trial")
    add("--out", type=Path, required=True, metavar="DIR")


def run(args: Namespace) -> None:
    from sensorcast.tuning import tune
    from sensorcast.tuning.space import parse_space

    space = parse_space(args.space) if args.space else None
    changes = config_changes(args)
    tune(args.config, args.out, args.trials, space=space, changes=changes, time_limit=args.time_limit, gpus=args.gpus)
