"""From a list of models to a config and a folder name for each, with every refusal made before any training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from sensorcast.comparing.sources import code_marks
from sensorcast.config.code import describe, is_ours
from sensorcast.config.loading import load_config, with_changes, without_defaults
from sensorcast.config.schema import Config
from sensorcast.data.panel import Panel
from sensorcast.data.task import Task, open_panel
from sensorcast.errors import UserError, unknown
from sensorcast.families import Entry
from sensorcast.models.building import build_model
from sensorcast.models.builtin_settings import builtin_settings
from sensorcast.models.choosing import BATCH_SIZE, equal_batch, with_model
from sensorcast.models.registry import is_config
from sensorcast.runners.job import digest, file_digest, model_name
from sensorcast.runners.launch import runner_class
from sensorcast.runs import slug

BUDGET = ("TRAIN.NUM_EPOCHS", "TRAIN.STEPS_PER_EPOCH", "TRAIN.EARLY_STOPPING_PATIENCE")
BASE_MODEL_ONLY = ("MODEL.PARAM", "MODEL.NAME", "MODEL.ARCH")
# These change no score. The data counts by its fingerprint, wherever it lies.
IMMATERIAL = ("DESCRIPTION", "GPU_NUM", "ENV.SEED", "DATASET.PARAM.path", "TRAIN.CKPT_SAVE_DIR", "EVAL.SPLITS")
PANEL_KEYS = (
    "DATASET.NAME",
    *(f"DATASET.PARAM.{key}" for key in ("dataset_name", "path", "read", "stations", "count", "box")),
)


@dataclass(frozen=True)
class Plan:
    label: str
    config: Config
    key: str  # the name of its folder: equal for two plans only if their data, settings and code are
    settings: dict[str, Any]  # of the model and its training, as JSON, without the defaults
    source: "Plan | None" = None  # whose weights it scores

    @property
    def splits(self) -> list[str]:
        return self.config["EVAL.SPLITS"]


def _label(model: Any) -> str:
    if isinstance(model, type):
        return model.__name__
    return Path(model).stem if str(model).endswith(".py") else str(model).rpartition(":")[2]


def entries_for(models: Sequence[Any]) -> list[Entry]:
    """A class or a file is labelled by its short name, unless another model has that too."""
    models = list(dict.fromkeys(models))
    labels = [_label(model) for model in models]
    return [
        Entry(label if labels.count(label) == 1 else describe(model), model)
        for label, model in zip(labels, models, strict=True)
    ]


class Planner:
    def __init__(self, source: str | Path | Mapping[str, Any], changes: Mapping[str, Any]) -> None:
        self.base, self.panels = load_config(source, changes), dict[str, Panel]()
        named = {key.removeprefix("CFG."): value for key, value in changes.items()}
        # The base has every change. Another model takes them again over its recipe, and its batch from the base.
        self.shared = {key: value for key, value in named.items() if not key.startswith((*BASE_MODEL_ONLY, BATCH_SIZE))}
        self.shape = self._task(self.base).shape

    def _task(self, config: Config) -> Task:
        key = repr([config[key] for key in PANEL_KEYS])
        if key not in self.panels:
            self.panels[key] = open_panel(config)
        return Task(config, self.panels[key], runner_class(config).chained)

    def _config(self, model: Any, changes: Mapping[str, Any]) -> Config:
        if model == model_name(self.base):
            config = with_model(self.base, model, self.shape, changes)
        elif is_config(model):
            own = load_config(model, self.shared)
            budget = {key: self.base[key] for key in BUDGET} | {BATCH_SIZE: equal_batch(own, self.base)}
            config = with_changes(own | budget, changes)
        else:
            config = with_model(self.base, model, self.shape, {**self.shared, **changes})
        return config | {"EVAL.SPLITS": list(self.base["EVAL.SPLITS"] or ("val", "test"))}

    def _plan(self, label: str, config: Config, source: Plan | None) -> Plan:
        task, arch, param = self._task(config), config["MODEL.ARCH"], config["MODEL.PARAM"]
        for split in config["EVAL.SPLITS"]:
            task.index(split, rounds=config["EVAL.ROUNDS"])
        if is_ours(describe(arch)):  # a user's class is built only in its own process, where it may fail
            with torch.random.fork_rng(devices=[]):
                build_model(arch, param, task.shape, task.panel.graph, config["MODEL.FORWARD_FEATURES"])
        settings = {key: config[key] for key in (*config.recipe(), "EVAL.HIDE", "EVAL.ROUNDS", "EVAL.MEMBERS")}
        if isinstance(arch, str) and arch.startswith("basicts.") and ":" not in arch:
            settings["MODEL.PARAM"] = builtin_settings(arch.removeprefix("basicts."), param, task.shape)
        # Defaults are left out, so that a version with more config keys still finds its runs.
        material = without_defaults({key: value for key, value in (config | settings).items() if key not in IMMATERIAL})
        if (start := config["TRAIN.FINETUNE_FROM"]) and Path(start).is_file():
            material["TRAIN.FINETUNE_FROM"] = file_digest(Path(start))
        marks = [material, task.panel.fingerprint, task.panel.graph, code_marks(material), source and source.key]
        key = f"{slug(model_name(config))}-{digest(marks)[:8]}"
        return Plan(label, config, key, describe(without_defaults(settings)), source)

    def plan(self, entries: Sequence[Entry]) -> list[Plan]:
        if not entries:
            raise UserError("There is no model to compare. Name some with --models.")
        plans: dict[str, Plan] = {}
        for entry in entries:
            if entry.label in plans:
                raise UserError(f"Two models are labelled {entry.label}. Rename one.")
            if entry.weights_of is not None and entry.weights_of not in plans:
                raise unknown("earlier entry", entry.weights_of, plans)
            source = None if entry.weights_of is None else plans[entry.weights_of]
            config = with_changes(source.config, entry.changes) if source else self._config(entry.model, entry.changes)
            plans[entry.label] = self._plan(entry.label, config, source and (source.source or source))
        return list(plans.values())
