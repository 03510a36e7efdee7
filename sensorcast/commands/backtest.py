"""Fit at several points in time, and score the forecasts that would have followed."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from sensorcast.commands._options import SEVERAL
from sensorcast.commands.fit import add_fit_options, fit_options


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR")
    add("--models", **SEVERAL, metavar="MODEL", help="default: fit's own choice, Boosting and plain references")
    add("--folds", type=int, default=4, metavar="N", help="how many times each model is fitted (default: 4)")
    add("--first-fit", metavar="TIME", help="default: a third of the data before its end, or at most a year")
    add("--at", **SEVERAL, default=[], metavar="HH:MM", help="the local times of each forecast's first step")
    add("--every", type=int, metavar="N", help="or the steps between forecasts (default: the horizon)")
    add_fit_options(parser)


def run(args: Namespace) -> None:
    from sensorcast.comparing.backtesting import backtest
    from sensorcast.reporting import report

    own = {name: getattr(args, name) for name in ("models", "folds", "first_fit", "at", "every")}
    found = backtest(args.data, args.horizon, args.out, **own, **fit_options(args))
    logging.getLogger("sensorcast").info("Its page is %s", report(args.out))
    found.require_all()
