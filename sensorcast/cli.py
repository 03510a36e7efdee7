"""The `sensorcast` command. Nothing heavy is imported until a command runs."""

import argparse
import dataclasses
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sensorcast.data.user.options import ReadOptions
from sensorcast.errors import UserError


def _settings(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--set",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="change config keys, as in TRAIN.NUM_EPOCHS=2",
    )
    add("-g", "--gpus", metavar="IDS", help="CUDA devices, such as 0 or 0,1, or cpu (default: the first GPU, if any)")
    add("--data-dir", type=Path, help="the datasets folder (default: $SENSORCAST_DATA, or ./datasets)")


def _config(parser: argparse.ArgumentParser, required: bool = True) -> None:
    flags = "-c", "-cfg", "--cfg", "--config"
    parser.add_argument(
        *flags, dest="config", required=required, help="a config file, or a shipped one such as STID/PEMS08"
    )
    _settings(parser)


def _reading(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading a table")
    for field in dataclasses.fields(ReadOptions):
        kinds: dict[Any, dict[str, Any]] = {False: {"action": "store_true"}, (): {"nargs": "+", "action": "extend"}}
        flag = f"--{field.name.replace('_', '-')}"
        group.add_argument(flag, help=field.metadata["help"].replace("%", "%%"), **kinds.get(field.default, {}))


def _comparison(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seeds", type=int, default=3, help="runs of each model (default: 3)")
    parser.add_argument("--published", action="store_true", help="list published figures alongside")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")


def _trained(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, help="a folder made by fit or train")
    parser.add_argument("--model", metavar="PATH.py:CLASS", help="your own class, if the run uses one")
    parser.add_argument(
        "--quantiles", nargs="*", type=float, metavar="LEVEL", help="default: 0.1 and 0.9, if the model has them"
    )


def build_parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser("sensorcast", description="STID and TSSM forecasters for BasicTS.")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, about: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=about, description=f"{about[0].upper()}{about[1:]}.")

    parser = command("fit", "train on your own table or station files")
    parser.add_argument("data", type=Path)
    parser.add_argument("--horizon", type=int, required=True, help="steps to forecast")
    parser.add_argument("--out", type=Path, required=True, metavar="RUN")
    parser.add_argument("--model", help="STID, STID+, TSSM, TSSM+ or any model of `compare` (default: by the data)")
    parser.add_argument("--seed", type=int)
    _settings(parser)
    _reading(parser)

    parser = command("predict", "forecast from a run and recent data")
    _trained(parser)
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--out", type=Path, metavar="FORECAST.csv", help="default: standard output")
    parser.add_argument("--plot", nargs="?", const=True, type=Path, metavar="FILE.png", help="draw the forecast")
    parser.add_argument(
        "--threshold",
        nargs="+",
        action="extend",
        default=[],
        metavar="[NAME=]VALUE",
        help="add the chance of passing a value",
    )
    parser.add_argument(
        "--percentile",
        nargs="+",
        action="extend",
        default=[],
        type=float,
        help="add the chance of passing a training percentile",
    )
    _reading(parser)

    parser = command("export", "write a run's model to ONNX")
    _trained(parser)
    parser.add_argument("-o", "--out", type=Path, required=True, metavar="MODEL.onnx")

    parser = command("prepare", "prepare a named data set")
    parser.add_argument("name")
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--basicts", action="store_true", help="also write BasicTS 1.1's own layout")
    parser.add_argument("--source", type=Path, help="a folder or zip of station files")
    parser.add_argument("--stations", nargs="+", metavar="ID")
    parser.add_argument("--count", type=int, help="take this many stations")
    parser.add_argument("--box", help="south,north,west,east, or Africa or 'South America'")

    parser = command("train", "train, or resume, from a config")
    _config(parser)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--out", type=Path, metavar="RUN")
    parser.add_argument("--save-results", action="store_true", help="write the forecasts as .npy files")

    parser = command("evaluate", "score a checkpoint")
    _config(parser)
    parser.add_argument("-ckpt", "--checkpoint", type=Path, required=True, help="a checkpoint, or a run folder")
    parser.add_argument("-d", "--device_type", "--device-type", choices=("cpu", "gpu"))
    parser.add_argument("-b", "--batch_size", "--batch-size", type=int)
    parser.add_argument("--split", choices=("val", "test"))
    parser.add_argument("--rounds", type=int, help="chain this many forecasts")
    parser.add_argument("--members", type=int, help="an ensemble anchored on this many past periods")
    parser.add_argument("--hide", type=float, metavar="SHARE", help="hide this share of the look-back, such as 0.4")
    parser.add_argument("--out", type=Path, metavar="RUN")
    parser.add_argument("--save-results", action="store_true", help="write the forecasts as .npy files")

    parser = command("compare", "run models over several seeds on the same windows")
    _config(parser)
    parser.add_argument(
        "--models", nargs="+", required=True, metavar="MODEL", help="names, config files or path.py:Class"
    )
    _comparison(parser)

    parser = command("study", "run one of the papers' studies")
    parser.add_argument("name", help="such as STID/ablation or TSSM/levels")
    _config(parser, required=False)
    _comparison(parser)

    parser = command("report", "draw a run or a comparison as one HTML page")
    parser.add_argument("run", type=Path)
    parser.add_argument("-o", "--out", type=Path, metavar="PAGE.html", help="default: report.html in the folder")

    parser = command("demo", "train both models briefly on synthetic data")
    parser.add_argument("--out", type=Path, help="keep the data and the runs here")
    return top


def main(argv: Sequence[str] | None = None) -> None:
    argv = list(sys.argv[1:] if argv is None else argv)
    args = build_parser().parse_args(argv, argparse.Namespace(argv=argv))
    if getattr(args, "data_dir", None):
        os.environ["SENSORCAST_DATA"] = str(args.data_dir)
    from sensorcast import commands

    log, handlers = logging.getLogger("sensorcast"), commands.log_handlers(args)
    level = log.level
    log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    log.handlers += handlers
    try:
        getattr(commands, args.command)(args)
    except UserError as error:
        print(f"sensorcast: {error}", file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:  # as in `predict ... | head`. Python would fail again in flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except KeyboardInterrupt:
        print("sensorcast: Interrupted. The same command resumes.", file=sys.stderr)
        sys.exit(130)
    finally:
        log.setLevel(level)
        log.handlers = [handler for handler in log.handlers if handler not in handlers]
