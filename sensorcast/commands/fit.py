"""Train on your own table or station files."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from sensorcast.commands._options import add_reading, add_settings, config_changes, reading_options


def add_fit_options(parser: ArgumentParser) -> None:
    """The data, the horizon, and the options that `fit_options` gathers."""
    parser.add_argument("data", nargs="+", type=Path, help="one or more files, folders or zips")
    parser.add_argument("--horizon", type=int, required=True, help="steps to forecast")
    parser.add_argument("--seed", type=int)
    add_settings(parser)
    add_reading(parser)


def fit_options(args: Namespace) -> dict[str, Any]:
    return {"settings": config_changes(args), "gpus": args.gpus, **reading_options(args)}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="RUN")
    parser.add_argument("--model", help="STID, STID+, TSSM, TSSM+ or any model of `compare` (default: by the data)")
    parser.add_argument("--with", dest="with_", metavar="MODEL", help="blend in a second model, such as Chronos2")
    parser.add_argument("--tune", type=float, metavar="SECONDS", help="first search this long for better settings")
    parser.add_argument("--until", metavar="TIME", help="ignore the data from this time on")
    add_fit_options(parser)


def run(args: Namespace) -> None:
    from sensorcast.forecasting.fitting import fit

    fit(
        args.data,
        args.horizon,
        args.out,
        model=args.model,
        with_=args.with_,
        until=args.until,
        tune=args.tune,
        **fit_options(args),
    )
