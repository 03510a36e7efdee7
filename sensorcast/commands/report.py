"""Draw a run or a comparison as one HTML page."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

log = logging.getLogger("sensorcast")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path)
    parser.add_argument("-o", "--out", type=Path, metavar="PAGE.html", help="default: report.html in the folder")


def run(args: Namespace) -> None:
    from sensorcast.reporting import report

    log.info("The report is %s", report(args.run, args.out))
