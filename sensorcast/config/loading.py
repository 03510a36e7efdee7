"""Reading a config file, and changing it with `--set`."""

import ast
import math
import re
import traceback
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from sensorcast.config.code import as_json
from sensorcast.config.importing import import_file, shipped_folder
from sensorcast.config.rules import COUNT, DICT
from sensorcast.config.schema import KEYS, Config, completed, flatten, is_read_by
from sensorcast.errors import UserError, unknown
from sensorcast.installed import prefer_installed_basicts, require_basicts
from sensorcast.legacy.configs import with_old_defaults

# Keys that say the same thing, as the release's configs have them. Setting one sets those of the others that are set.
OUTPUT_LENGTHS = ("DATASET.PARAM.output_len", "MODEL.PARAM.output_len")
INPUT_LENGTHS = ("DATASET.PARAM.input_len", "MODEL.PARAM.input_len")
NAMES = ("DATASET.NAME", "DATASET.PARAM.dataset_name")
SCHEDULER = "TRAIN.LR_SCHEDULER.TYPE"
CURRICULUM_END = "TRAIN.CL.PREDICTION_LENGTH"
WORDS = {"true": True, "false": False, "none": None, "null": None, "nan": math.nan, "inf": math.inf}
NOT_LITERAL = (ValueError, SyntaxError, TypeError)


def find_config(name: str | Path) -> Path:
    """A path, or a shipped config such as `STID/PEMS08`."""
    if Path(name).is_file():
        return Path(name)
    folder = shipped_folder()
    configs = (path for path in sorted(folder.glob("*/*.py")) if "\nCFG = " in path.read_text(encoding="utf-8"))
    shipped = {path.relative_to(folder).with_suffix("").as_posix(): path for path in configs}
    short = Path(name).as_posix().removeprefix("baselines/").removesuffix(".py")
    if short not in shipped:
        raise UserError(f"There is no config file {name}. {unknown('shipped config', short, shipped)}")
    return shipped[short]


def load_config(source: str | Path | Mapping[str, Any], changes: Mapping[str, Any] | None = None) -> Config:
    """A checked config.

    `source` is a file, the name of a shipped config such as `STID/PEMS08`, or a `CFG` dict, nested or flat.
    `changes` are dotted keys with their new values, as `--set` takes them.
    """
    if isinstance(source, Mapping):
        return with_changes(flatten(source, strict=False), changes or {})
    path = find_config(source)
    prefer_installed_basicts()
    try:
        tree = getattr(import_file(path), "CFG", None)
    except UserError:
        raise
    except Exception as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path.resolve())
        ]
        where = f"{path}, line {lines[-1]}" if lines else path
        if isinstance(error, ImportError) and error.name == "basicts":
            require_basicts()
        raise UserError(f"Cannot load the config {where}: {type(error).__name__}: {error}.") from error
    if not isinstance(tree, Mapping):
        raise UserError(f"{path} defines no dict named CFG.")
    flat = with_old_defaults(flatten(tree, strict=False), path)
    if isinstance(flat.get("DATASET.PARAM.path"), str | Path):
        flat["DATASET.PARAM.path"] = str(path.parent / flat["DATASET.PARAM.path"])
    return with_changes(flat, changes or {})


def with_changes(config: Mapping[str, Any], changes: Mapping[str, Any]) -> Config:
    """A checked copy of `config` with `changes`, and with the further changes that follow from those.

    `changes` has dotted keys. One may name a whole section, or one entry of a dict, as `MODEL.PARAM.dropout` does.
    """
    flat = dict(config)
    changes = {key.removeprefix("CFG."): value for key, value in changes.items()}
    if changes.get("RUNNER", flat.get("RUNNER")) != flat.get("RUNNER"):  # the keys that only it read go with it
        flat = {key: value for key, value in flat.items() if not _is_runners_own(key, flat.get("RUNNER"))}
    changes = _consequences(flat, changes) | changes
    for key, value in changes.items():
        holder, _, name = key.rpartition(".")
        if holder in KEYS and KEYS[holder].rule is DICT:
            flat[holder] = {**flat.get(holder, KEYS[holder].default), name: value}
        else:
            flat |= flatten({key: value}, strict=False)
    return completed(flat)


def _is_runners_own(key: str, runner: Any) -> bool:
    return key == "RUNNER_OWN" or (key not in KEYS and is_read_by(runner, key))


def _consequences(flat: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """The changes that `changes` bring with them, unless they are overruled."""
    further: dict[str, Any] = {}
    twins = [OUTPUT_LENGTHS, NAMES]
    if flat.get("DATASET.PARAM.lookback") is None:  # with one, the model's input has a length of its own
        twins.append(INPUT_LENGTHS)
    for pair in twins:
        for key, other in (pair, pair[::-1]):
            if key in changes and _has(flat, other):
                further[other] = changes[key]
    if "DATASET.PARAM.train_val_test_ratio" in changes:
        further |= {"SCALER.PARAM.train_ratio": None, "DATASET.PARAM.split_dates": None}
    if changes.get(SCHEDULER, flat.get(SCHEDULER)) != flat.get(SCHEDULER):
        further["TRAIN.LR_SCHEDULER.PARAM"] = {}  # they were another scheduler's
    if "TRAIN.LOSS" in changes and changes["TRAIN.LOSS"] != flat.get("TRAIN.LOSS"):
        further["TRAIN.LOSS_ARGS"] = {}
    length = (further | dict(changes)).get("DATASET.PARAM.output_len")
    rounds = changes.get("EVAL.ROUNDS", flat.get("EVAL.ROUNDS", 1))
    if COUNT.holds(length) and COUNT.holds(rounds):
        horizons = flat.get("EVAL.HORIZONS")
        if horizons and KEYS["EVAL.HORIZONS"].rule.holds(horizons):
            further["EVAL.HORIZONS"] = [step for step in horizons if step <= length * rounds] or None
        if flat.get(CURRICULUM_END) == flat.get("DATASET.PARAM.output_len"):
            further[CURRICULUM_END] = length
    return further


def without_defaults(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the dotted keys in `settings` whose values differ from the defaults."""
    return {key: value for key, value in settings.items() if as_json(value) != as_json(KEYS[key].default)}


def config_text(settings: Mapping[str, Any]) -> str:
    """The dotted keys of `settings` as the text of a config file, with names for classes and hashes for arrays."""
    lines = [f"    {key!r}: {as_json(value)!r}," for key, value in settings.items()]
    return "\n".join(["CFG = {", *lines, "}"])


def _has(flat: Mapping[str, Any], key: str) -> bool:
    holder, _, name = key.rpartition(".")
    return flat.get(key) is not None or name in flat.get(holder, ())


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except NOT_LITERAL:
        return WORDS.get(text.lower(), text)


def _value(text: str) -> Any:
    """A Python literal, or else text. The shell strips quotes, so words inside brackets may be bare."""
    if not text.startswith(("[", "(", "{")) or _literal(text) != text:
        return _literal(text)

    def quoted(match: re.Match[str]) -> str:
        return repr(_literal(match[0].strip()))

    marks = r"][(){}," + ":" * text.startswith("{")
    try:
        return ast.literal_eval(re.sub(rf"""'[^']*'|"[^"]*"|[^{marks}\s][^{marks}]*""", quoted, text))
    except NOT_LITERAL:
        return text


def parse_changes(assignments: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` pairs. A key that takes text keeps it as typed, even if it looks like a number."""
    changes = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.removeprefix("CFG.").partition("="))
        if not equals:
            raise UserError(f"--set takes KEY=VALUE, such as TRAIN.NUM_EPOCHS=2, not {assignment!r}.")
        value = _value(text)
        as_typed = key in KEYS and not KEYS[key].rule.holds(value) and KEYS[key].rule.holds(text)
        changes[key] = text if as_typed else value
    return changes
