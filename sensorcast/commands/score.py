"""Set saved forecasts beside what happened."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from sensorcast.commands._options import SEVERAL, add_reading, reading_options

log = logging.getLogger("sensorcast")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("forecasts", nargs="+", type=Path, help="files that predict wrote, or folders of them")
    add("--actuals", **SEVERAL, required=True, type=Path, metavar="DATA", help="what happened, and some rows before")
    add("--run", type=Path, help="read the actuals as this run's data was read, and let them follow its own rows")
    add("--horizon", type=int, metavar="N", help="the steps in one forecast, if a file holds several end to end")
    add("-o", "--out", type=Path, metavar="SCORES.csv", help="write every score by series and lead")
    add_reading(parser)


def run(args: Namespace) -> None:
    from sensorcast.forecasting.scoring.score import score

    card = score(
        args.forecasts, args.actuals, run=args.run, horizon=args.horizon, out=args.out, **reading_options(args)
    )
    log.info("\n%s", str(card))
    if args.out:
        log.info("The scores by series and lead are in %s", args.out)
