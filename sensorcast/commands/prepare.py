"""Prepare a named data set."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from sensorcast.errors import UserError

log = logging.getLogger("sensorcast")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", help="a named set, such as PEMS08, ETTh1 or Weather5K")
    parser.add_argument("--data-dir", type=Path, help="the data folder, in place of ./datasets")
    parser.add_argument("--basicts", action="store_true", help="also write BasicTS 1.1's own layout")
    parser.add_argument("--source", type=Path, help="a file, folder or zip of stations")
    parser.add_argument("--stations", nargs="+", metavar="ID", help="take these stations")
    parser.add_argument("--count", type=int, help="take this many stations")
    parser.add_argument("--box", help="south,north,west,east, or Africa or 'South America'")


def run(args: Namespace) -> None:
    from sensorcast.datasets.catalogue import STATION_SETS
    from sensorcast.datasets.prepare import prepare_table
    from sensorcast.datasets.stations.sets import prepare_stations
    from sensorcast.reading.stations import EVERY_STATION, Selection

    selection = Selection(args.stations, args.count, args.box)
    if args.name in STATION_SETS:
        if args.basicts:
            raise UserError("BasicTS 1.1 has no layout for station sets. Leave out --basicts.")
        folder = prepare_stations(args.name, selection, args.source)
    elif args.source or selection != EVERY_STATION:
        raise UserError(f"--source, --stations, --count and --box apply only to {', '.join(STATION_SETS)}.")
    else:
        folder = prepare_table(args.name, basicts=args.basicts)
    log.info("%s is ready in %s", args.name, folder)
