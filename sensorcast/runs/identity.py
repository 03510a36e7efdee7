"""A run's identity: a hash of all that shapes its weights, which is its data, its settings and its code."""

import hashlib
import json
from pathlib import Path
from typing import Any

from sensorcast.config.code import as_json, resolve
from sensorcast.config.rules import CODE, CODE_OR_NONE
from sensorcast.config.schema import KEYS, Config
from sensorcast.data.panel import Panel
from sensorcast.files import checksum
from sensorcast.runs.code_marks import CodeMarks


def digest(value: Any) -> str:
    """A short hash of `value`, which may hold arrays, classes and functions. It does not cover their code."""
    return hashlib.sha256(json.dumps(as_json(value, placeless=True), sort_keys=True).encode()).hexdigest()[:12]


def _resolved(key: str, value: Any) -> Any:
    """`value` with the classes and functions themselves in place of their names."""
    if key == "METRICS.FUNCS":
        return {label: resolve(function) for label, function in value.items()}
    return resolve(value) if KEYS[key].rule in (CODE, CODE_OR_NONE) else value


def weight_settings(config: Config) -> dict[str, Any]:
    """The settings of `config` that shape the weights. The data counts by its content, wherever it lies."""
    settings = config.shaping("data", "weights")
    del settings["DATASET.PARAM.path"]
    return {key: _resolved(key, value) for key, value in settings.items()}


def identity(config: Config, panel: Panel, ranks: int = 1, running: bool = False) -> str:
    """Equal for two runs only if one may take up the other's checkpoints.

    `panel` is the data of `config`, and `ranks` is the number of processes that train. With `running`, this process is
    about to run the code, so it must have imported the version that is on disk.
    """
    settings = weight_settings(config)
    code = CodeMarks(settings)
    if running:
        code.require_running()
    settings["TRAIN.DATA.BATCH_SIZE"] *= ranks
    if (start := config.TRAIN.FINETUNE_FROM) and Path(start).is_file():
        settings["TRAIN.FINETUNE_FROM"] = checksum(Path(start))
    # Defaults are left out, so that a version with more keys still finds its runs.
    given = {key: x for key, x in settings.items() if digest(x) != digest(_resolved(key, KEYS[key].default))}
    return digest([given, code.marks, panel.fingerprint, panel.graph, panel.inputs])


def model_code(config: Config) -> str:
    """A hash of the code of the model of `config` alone."""
    return digest(CodeMarks(resolve(config.MODEL.ARCH)).marks)
