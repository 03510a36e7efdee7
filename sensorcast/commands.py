"""What each command does with its arguments. Imports are local, so that a command loads only what it uses."""

import dataclasses
import logging
import subprocess
import sys
from argparse import Namespace
from typing import Any

from sensorcast.data.user.options import ReadOptions
from sensorcast.errors import UserError

log = logging.getLogger("sensorcast")
FLAG_KEYS = {
    "seed": ["ENV.SEED"],
    "batch_size": ["VAL.DATA.BATCH_SIZE", "TEST.DATA.BATCH_SIZE"],
    "rounds": ["EVAL.ROUNDS"],
    "members": ["EVAL.MEMBERS"],
    "hide": ["EVAL.HIDE"],
}


def log_handlers(args: Namespace) -> list[logging.Handler]:
    """News goes to standard output, unless a forecast does, and warnings to standard error."""
    news = logging.StreamHandler(sys.stderr if args.command == "predict" and not args.out else sys.stdout)
    news.addFilter(lambda record: record.levelno < logging.WARNING)
    warnings = logging.StreamHandler(sys.stderr)
    warnings.setLevel(logging.WARNING)
    return [news, warnings]


def _changes(args: Namespace) -> dict[str, Any]:
    from sensorcast.config.loading import parse_changes

    given = {flag: getattr(args, flag, None) for flag in FLAG_KEYS}
    changes = {key: value for flag, value in given.items() if value is not None for key in FLAG_KEYS[flag]}
    changes |= {"EVAL.SAVE_RESULTS": True} if getattr(args, "save_results", False) else {}
    changes |= {"EVAL.SPLITS": [args.split]} if getattr(args, "split", None) else {}
    return parse_changes(args.set) | changes


def _read_options(args: Namespace) -> dict[str, Any]:
    return {
        field.name: getattr(args, field.name) for field in dataclasses.fields(ReadOptions) if getattr(args, field.name)
    }


def _spread_over_gpus(args: Namespace) -> None:
    """With several GPUs named, start this command again under torchrun, and exit with it."""
    from sensorcast.runners.hardware import gpu_ids
    from sensorcast.runners.ranks import Ranks

    if args.gpus and "," in args.gpus and Ranks().size == 1:
        # Left to itself torchrun uses the host's name, which need not resolve.
        launcher = "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"
        count = f"--nproc-per-node={len(gpu_ids(args.gpus))}"
        sys.exit(subprocess.call([sys.executable, "-m", *launcher, count, "-m", "sensorcast", *args.argv]))


def prepare(args: Namespace) -> None:
    from sensorcast.data import stations

    if args.name in stations.STATION_SETS:
        if args.basicts:
            raise UserError("BasicTS 1.1 has no layout for station sets. Leave out --basicts.")
        folder = stations.prepare_stations(
            args.name, stations.Selection(args.stations, args.count, args.box), args.source
        )
    elif args.source or args.stations or args.count or args.box:
        raise UserError(f"--source, --stations, --count and --box apply to {' and '.join(stations.STATION_SETS)} only.")
    else:
        from sensorcast.data.tabular import prepare_table

        folder = prepare_table(args.name, basicts=args.basicts)
    log.info("%s is ready in %s", args.name, folder)


def train(args: Namespace) -> None:
    from sensorcast.config import load_config
    from sensorcast.runners import launch

    config = load_config(args.config, _changes(args))
    _spread_over_gpus(args)
    launch.train(config, args.out, args.gpus)


def evaluate(args: Namespace) -> None:
    from sensorcast.config import load_config
    from sensorcast.runners import launch

    config = load_config(args.config, _changes(args))
    args.gpus = "cpu" if args.device_type == "cpu" else args.gpus
    _spread_over_gpus(args)
    launch.evaluate(config, args.checkpoint, args.out, args.gpus)


def compare(args: Namespace) -> None:
    from sensorcast.comparing import compare

    compare(args.config, args.models, args.out, args.seeds, _changes(args), args.gpus, args.published).require_all()


def study(args: Namespace) -> None:
    from sensorcast.comparing import study

    study(args.name, args.out, args.seeds, _changes(args), args.gpus, args.published, args.config).require_all()


def report(args: Namespace) -> None:
    from sensorcast.reporting import report

    log.info("The report is %s", report(args.run, args.out))


def fit(args: Namespace) -> None:
    from sensorcast.forecasting.fitting import fit

    fit(
        args.data,
        args.horizon,
        args.out,
        model=args.model,
        settings=_changes(args),
        gpus=args.gpus,
        **_read_options(args),
    )


def predict(args: Namespace) -> None:
    from sensorcast.forecasting.output import predict_to_files

    asked = {"quantiles": args.quantiles, "threshold": args.threshold, "percentile": args.percentile}
    predict_to_files(args.run, args.data, args.out, args.plot, args.model, asked | _read_options(args))


def export(args: Namespace) -> None:
    from sensorcast.forecasting.forecaster import load

    load(args.run, args.model).export(args.out, args.quantiles)
    log.info("The model is in %s", args.out)


def demo(args: Namespace) -> None:
    from sensorcast.demo import run_demo

    run_demo(args.out)
