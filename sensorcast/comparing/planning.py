"""From a list of models to a config and a folder name for each, with every refusal made before any training."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import torch

from sensorcast.comparing.curriculum import within_budget
from sensorcast.config.code import as_json, is_ours
from sensorcast.config.loading import load_config, with_changes, without_defaults
from sensorcast.config.schema import BUDGET_KEYS, Config
from sensorcast.data.panel import Panel
from sensorcast.data.task import Task
from sensorcast.errors import UserError, unknown
from sensorcast.families import Entry
from sensorcast.models.building import build_model
from sensorcast.models.builtin_settings import builtin_name, builtin_settings
from sensorcast.models.choosing import BATCH_SIZE, equal_batch, is_chained, resized_param, with_model
from sensorcast.models.registry import find_model, is_config, model_name
from sensorcast.runners.opening import open_panel, panel_key, with_own_split
from sensorcast.runs import slug
from sensorcast.runs.identity import digest, identity

Source = str | Path | Mapping[str, Any]
BASE_MODEL_ONLY = ("MODEL.PARAM", "MODEL.NAME", "MODEL.ARCH")
SCORING_MODES = ("EVAL.HIDE", "EVAL.ROUNDS", "EVAL.MEMBERS")
KEY_DIGITS = 8


@dataclass(frozen=True)
class Plan:
    label: str
    config: Config
    key: str  # the name of its folder: equal for two plans only if their data, settings and code are
    settings: dict[str, Any]  # of the model and its training, as JSON, without the defaults
    source: "Plan | None"  # whose weights it scores
    shares_targets: bool  # whether a value is a target in two of its splits
    own_budget: bool
    notes: Sequence[str]  # what was changed to suit the budget

    @property
    def splits(self) -> list[str]:
        return self.config.EVAL.SPLITS or []


def _label(model: Any) -> str:
    if isinstance(model, type):
        return model.__name__
    return Path(model).stem if str(model).endswith(".py") else str(model).rpartition(":")[2]


def entries_for(models: Sequence[Any]) -> list[Entry]:
    """An entry for each of `models`. A class or a file is labelled by its short name, unless another has that too."""
    models = list(dict.fromkeys(models))
    labels = [_label(model) for model in models]
    return [
        Entry(label if labels.count(label) == 1 else as_json(model), model)
        for label, model in zip(labels, models, strict=True)
    ]


def run_key(config: Config, panel: Panel, *more: Any) -> str:
    """The name of the folder for the runs of `config` on `panel`, whatever their seed. `more` also counts in it."""
    # Defaults are left out, so that a version with more config keys still finds its runs.
    beyond_weights = without_defaults(config.shaping("length", "scores"))
    marks = [identity(config | {"ENV.SEED": 1}, panel), beyond_weights, *more]
    return f"{slug(model_name(config))}-{digest(marks)[:KEY_DIGITS]}"


def require_buildable(task: Task) -> None:
    """Refuse a model of ours that does not suit `task`. A user's class is built only in its own process."""
    model = task.config.MODEL
    if is_ours(as_json(model.ARCH)):
        with torch.random.fork_rng(devices=[]):
            build_model(model.ARCH, model.PARAM, task.shape, task.panel.graph, model.FORWARD_FEATURES)


def shares_targets(task: Task) -> bool:
    """Whether the last validation window of `task` forecasts a step that the first test window does too."""
    if len(task.split.held_out) < 2:
        return False
    length = task.framing.output_len
    return task.split.origins("val", length)[-1] + length > task.split.origins("test", length)[0]


def resized(config: Config, changes: Mapping[str, Any]) -> Config:
    """`config` with `changes`. The lengths among its model's settings follow those of the data."""
    data = with_changes(config, changes).DATASET.PARAM
    return with_changes(config | {"MODEL.PARAM": resized_param(config, data.input_len, data.output_len)}, changes)


def _material(config: Config) -> dict[str, Any]:
    return as_json(config.shaping("data", "weights", "length", "scores") | {"MODEL.NAME": None})


def _require_distinct(plans: Mapping[str, Plan], asked: Mapping[str, Config]) -> None:
    """Refuse two configs that differ as they were written, and no longer do."""
    ran = {label: _material(plans[label].config | {"ENV.SEED": 1}) for label in asked}
    for one, other in combinations(asked, 2):
        first, second = _material(asked[one]), _material(asked[other])
        differing = [key for key in first if first[key] != second[key]]
        if differing and ran[one] == ran[other]:
            is_budget = set(differing) <= {*BUDGET_KEYS, BATCH_SIZE}
            mend = f"Add --own-budget {one} {other}." if is_budget else "Make them differ in another way, or drop one."
            raise UserError(
                f"{one} and {other} differ only in {', '.join(differing)}, which the comparison sets alike for both, "
                f"so they would be the same run. {mend}"
            )


class Planner:
    """Plans the models of one table: one base config at one horizon."""

    def __init__(self, source: Source, changes: Mapping[str, Any], panels: dict[str, Panel] | None = None) -> None:
        """`changes` are as for `--set`. `panels` holds the data sets that are open, for planners to share."""
        self.changes = {key.removeprefix("CFG."): value for key, value in changes.items()}
        try:
            self.written = load_config(source)
        except UserError:  # the changes may give what it lacks
            self.written = load_config(source, self.changes)
        self.base = resized(self.written, self.changes)
        self.panels = {} if panels is None else panels
        # The base has every change. Another model takes them again over its recipe, and its batch from the base.
        not_shared = (*BASE_MODEL_ONLY, BATCH_SIZE)
        self.shared = {key: value for key, value in self.changes.items() if not key.startswith(not_shared)}
        self.shape = self.task(self.base).shape

    def task(self, config: Config) -> Task:
        """The data of `config`, opened once."""
        key = panel_key(config)
        if key not in self.panels:
            self.panels[key] = open_panel(config)
        panel = self.panels[key]
        return Task(with_own_split(config, panel), panel, is_chained(config))

    def _own_config(self, model: Any) -> Config | None:
        """The config that was written for `model` on this data, if there is one."""
        if model == model_name(self.base):
            return self.written
        if is_config(model):
            return load_config(model)
        data = self.base.DATASET
        return None if data.PARAM.path else find_model(model).config_for(data.PARAM.dataset_name or data.NAME)

    def _config(self, entry: Entry, own: Config | None, own_budget: bool) -> Config:
        if entry.model == model_name(self.base):
            config = with_model(self.base, entry.model, self.shape, entry.changes)
        elif own is not None and is_config(entry.model):
            config = resized(own, self.shared)
            budget = self.base.budget() | {BATCH_SIZE: equal_batch(config, self.base)}
            config = with_changes(config | budget, entry.changes)
        else:
            config = with_model(self.base, entry.model, self.shape, {**self.shared, **entry.changes}, own)
        if own_budget:
            if own is None:
                raise UserError(
                    f"{entry.label} has no config for {self.base.DATASET.NAME}, so it has no budget of its own. "
                    "Leave it out of --own-budget, or name a config file in its place."
                )
            config |= own.budget() | {BATCH_SIZE: own[BATCH_SIZE]}
        elif own is not None and config.TRAIN.TIME_LIMIT and BATCH_SIZE not in {**self.changes, **entry.changes}:
            config |= {BATCH_SIZE: own[BATCH_SIZE]}  # where time is what is equal, steps need not be
        return config | {"EVAL.SPLITS": list(self.base.EVAL.SPLITS or self.task(self.base).split.held_out or ["val"])}

    def _plan(self, entry: Entry, config: Config, source: Plan | None, own_budget: bool) -> Plan:
        config, notes = within_budget(entry.label, config, {**self.shared, **entry.changes})
        task, model = self.task(config), config.MODEL
        for split in config.EVAL.SPLITS or ():
            task.index(split, rounds=config.EVAL.ROUNDS)
        require_buildable(task)
        settings = config.recipe() | {key: config[key] for key in SCORING_MODES}
        if name := builtin_name(model.ARCH):
            settings["MODEL.PARAM"] = builtin_settings(name, model.PARAM, task.shape)
        key = run_key(config, task.panel, settings["MODEL.PARAM"], source and source.key)
        shown = as_json(without_defaults(settings))
        return Plan(entry.label, config, key, shown, source, shares_targets(task), own_budget, notes)

    def plan(self, entries: Sequence[Entry], own_budget: Collection[str] = ()) -> list[Plan]:
        """A plan for each of `entries`. Those labelled in `own_budget` keep the budget of their own config."""
        plans: dict[str, Plan] = {}
        asked: dict[str, Config] = {}
        for entry in entries:
            label = entry.label
            if label in plans:
                raise UserError(f"Two models are labelled {label}. Rename one.")
            if entry.weights_of is None:
                own = self._own_config(entry.model)
                config = self._config(entry, own, label in own_budget)
                plans[label] = self._plan(entry, config, None, label in own_budget)
                if own is not None and not entry.changes:
                    asked[label] = own
            elif entry.weights_of in plans:
                source = plans[entry.weights_of]
                config = with_changes(source.config, entry.changes)
                plans[label] = self._plan(entry, config, source.source or source, source.own_budget)
            else:
                raise unknown("earlier entry", entry.weights_of, plans)
        _require_distinct(plans, asked)
        return list(plans.values())
