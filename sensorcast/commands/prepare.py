"""Prepare a named data set."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from sensorcast.errors import UserError

log = logging.getLogger("sensorcast")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name")
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--basicts", action="store_true", help="also write BasicTS 1.1's own layout")
    parser.add_argument("--source", type=Path, help="a folder or zip of station files")
    parser.add_argument("--stations", nargs="+", metavar="ID")
    parser.add_argument("--count", type=int, help="take this many stations")
    parser.add_argument("--box", help="south,north,west,east, or Africa or 'South America'")


def run(args: Namespace) -> None:
    from sensorcast.datasets import stations

    if args.name in stations.STATION_SETS:
        if args.basicts:
            raise UserError("BasicTS 1.1 has no layout for station sets. Leave out --basicts.")
        folder = stations.prepare_stations(
            args.name, stations.Selection(args.stations, args.count, args.box), args.source
        )
    elif args.source or args.stations or args.count or args.box:
        raise UserError("--source, --stations, --count and --box apply to sets of stations only.")
    else:
        from sensorcast.datasets.prepare import prepare_table

        folder = prepare_table(args.name, basicts=args.basicts)
    log.info("%s is ready in %s", args.name, folder)
