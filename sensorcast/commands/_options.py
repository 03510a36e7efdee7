"""The options that several commands share."""

import dataclasses
from argparse import Action, ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from sensorcast.reading.options import ReadOptions

FLAG_KEYS = {
    "seed": ["ENV.SEED"],
    "batch_size": ["VAL.DATA.BATCH_SIZE", "TEST.DATA.BATCH_SIZE"],
    "rounds": ["EVAL.ROUNDS"],
    "members": ["EVAL.MEMBERS"],
    "hide": ["EVAL.HIDE"],
}
CONFIG_FLAGS = "-c", "-cfg", "--cfg", "--config"
SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend"}


class Once(Action):
    """Refuses a second value, where argparse would drop the first."""

    def __call__(self, parser: ArgumentParser, args: Namespace, value: Any, flag: str | None = None) -> None:
        if getattr(args, self.dest) is not None:
            parser.error(f"{flag} is given twice, and this command takes one. Run it once for each.")
        setattr(args, self.dest, value)


def add_settings(parser: ArgumentParser) -> None:
    """Give `parser` the options that change a config, and those that say where it runs."""
    add = parser.add_argument
    add("--set", **SEVERAL, default=[], metavar="KEY=VALUE", help="change config keys, as in TRAIN.NUM_EPOCHS=2")
    add("-g", "--gpus", metavar="IDS", help="CUDA devices, such as 0 or 0,1, or cpu (default: the first GPU, if any)")
    add("--data-dir", type=Path, help="the datasets folder (default: $SENSORCAST_DATA, or ./datasets)")


def add_config(parser: ArgumentParser, required: bool = True) -> None:
    """Give `parser` one `-c`, which is optional unless `required`, and the options of `add_settings`."""
    about = "a config file, or a shipped one such as STID/PEMS08"
    parser.add_argument(*CONFIG_FLAGS, action=Once, dest="config", required=required, help=about)
    add_settings(parser)


def add_reading(parser: ArgumentParser) -> None:
    """Give `parser` an option for each field of `ReadOptions`."""
    group = parser.add_argument_group("reading a table")
    kinds: dict[Any, dict[str, Any]] = {False: {"action": "store_true"}, (): SEVERAL}
    for field in dataclasses.fields(ReadOptions):
        flag = f"--{field.name.replace('_', '-')}"
        group.add_argument(flag, help=field.metadata["help"].replace("%", "%%"), **kinds.get(field.default, {}))


def add_trained(parser: ArgumentParser) -> None:
    """Give `parser` what a command needs to open a trained run."""
    add = parser.add_argument
    add("run", type=Path, help="a folder made by fit or train")
    add("--model", metavar="PATH.py[:CLASS]", help="your own class, or its config file, if the run uses one")
    add("--quantiles", nargs="*", type=float, metavar="LEVEL", help="default: 0.1 and 0.9, if the model has them")


def config_changes(args: Namespace) -> dict[str, Any]:
    """The config keys that `--set` and the command's own flags change."""
    from sensorcast.config.loading import parse_changes

    changes = parse_changes(args.set)
    for flag, keys in FLAG_KEYS.items():
        if getattr(args, flag, None) is not None:
            changes |= dict.fromkeys(keys, getattr(args, flag))
    if getattr(args, "save_results", False):
        changes["EVAL.SAVE_RESULTS"] = True
    if getattr(args, "split", None):
        changes["EVAL.SPLITS"] = [args.split]
    return changes


def reading_options(args: Namespace) -> dict[str, Any]:
    """The fields of `ReadOptions` that `args` set."""
    given = {field.name: getattr(args, field.name) for field in dataclasses.fields(ReadOptions)}
    return {name: value for name, value in given.items() if value}
