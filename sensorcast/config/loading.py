"""Reading a config file, and changing it with `--set`."""

import ast
import math
import re
import traceback
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from sensorcast.config.code import describe, import_file, shipped_folder
from sensorcast.config.schema import KEYS, TABLE, Config, completed, flatten
from sensorcast.errors import UserError, unknown

# Keys that say the same thing, as the release's configs have them. Setting one sets those of the others that are set.
TWINS = (
    ("DATASET.PARAM.output_len", "MODEL.PARAM.output_len"),
    ("DATASET.PARAM.input_len", "MODEL.PARAM.input_len"),
    ("DATASET.NAME", "DATASET.PARAM.dataset_name"),
)
SCHEDULER = "TRAIN.LR_SCHEDULER.TYPE"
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
    """A checked, flat config from a file or from a `CFG` dict."""
    if isinstance(source, Mapping):
        return with_changes(flatten(source), changes or {})
    path = find_config(source)
    try:
        tree = getattr(import_file(path), "CFG", None)
    except UserError:
        raise
    except Exception as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path.resolve())
        ]
        where = f"{path}, line {lines[-1]}" if lines else path
        hint = " Import from sensorcast where the release imports from basicts." if "basicts" in str(error) else ""
        raise UserError(f"Cannot load the config {where}: {type(error).__name__}: {error}.{hint}") from error
    if not isinstance(tree, Mapping):
        raise UserError(f"{path} defines no dict named CFG.")
    flat = flatten(tree)
    if isinstance(flat.get("DATASET.PARAM.path"), str | Path):
        flat["DATASET.PARAM.path"] = str(path.parent / flat["DATASET.PARAM.path"])
    return with_changes(flat, changes or {})


def with_changes(config: Config, changes: Mapping[str, Any]) -> Config:
    config, changes = dict(config), {key.removeprefix("CFG."): value for key, value in changes.items()}
    for twins in TWINS:
        for key, other in (twins, twins[::-1]):
            separate = twins[0].endswith("input_len") and (config.get("DATASET.PARAM.lookback") is not None)
            if key in changes and other not in changes and _has(config, other) and not separate:
                changes[other] = changes[key]
    if "DATASET.PARAM.train_val_test_ratio" in changes:
        changes = {"SCALER.PARAM.train_ratio": None, "DATASET.PARAM.split_dates": None, **changes}
    if changes.get(SCHEDULER, config.get(SCHEDULER)) != config.get(SCHEDULER):
        config["TRAIN.LR_SCHEDULER.PARAM"] = {}  # they were another scheduler's
    for key, value in changes.items():
        table, _, name = key.rpartition(".")
        if table in KEYS and KEYS[table][0] is TABLE:
            config[table] = {**config.get(table, KEYS[table][1]), name: value}
        else:
            config |= flatten({key: value})
    return completed(config)


def without_defaults(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if describe(value) != describe(KEYS[key][1])}


def _has(config: Config, key: str) -> bool:
    table, _, name = key.rpartition(".")
    return config.get(key) is not None or name in config.get(table, ())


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
        as_typed = key in KEYS and not KEYS[key][0].holds(value) and KEYS[key][0].holds(text)
        changes[key] = text if as_typed else value
    return changes
