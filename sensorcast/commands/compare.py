"""Run models over several seeds on the same windows."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from sensorcast.commands._options import CONFIG_FLAGS, SEVERAL, add_settings, config_changes


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(*CONFIG_FLAGS, **SEVERAL, dest="config", required=True, help="base configs: files, or such as STID/PEMS08")
    add("--models", **SEVERAL, required=True, metavar="MODEL", help="names, config files or path.py:Class")
    add("--horizons", **SEVERAL, type=int, metavar="N", help="output lengths (default: each config's own)")
    add("--own-budget", **SEVERAL, default=[], metavar="MODEL", help="models that keep their own configs' budgets")
    add("--checkout", metavar="DIR", help="a checkout of BasicTS 0.5.8, in place of a download")
    add_settings(parser)
    add_comparison(parser)


def run(args: Namespace) -> None:
    from sensorcast.comparing import compare
    from sensorcast.models.older import CHECKOUT_VARIABLE

    if args.checkout:
        os.environ[CHECKOUT_VARIABLE] = args.checkout
    options = {"horizons": args.horizons, "own_budget": args.own_budget}
    changes = config_changes(args)
    compare(args.config, args.models, args.out, args.seeds, changes, args.gpus, args.published, **options).require_all()


def add_comparison(parser: ArgumentParser) -> None:
    parser.add_argument("--seeds", type=int, default=3, help="runs of each model (default: 3)")
    parser.add_argument("--published", action="store_true", help="list published figures alongside")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
