"""Train both models briefly on synthetic data."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, help="keep the data and the runs here")


def run(args: Namespace) -> None:
    from sensorcast.demo import run_demo

    run_demo(args.out)
