"""A run: what `run.json` says of it, its trained model, and its parts."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from sensorcast.config.code import is_ours
from sensorcast.config.loading import load_config
from sensorcast.config.schema import Config
from sensorcast.data.clock import Clock
from sensorcast.data.schema import COORDINATES, Schema, Variable
from sensorcast.data.shape import Shape
from sensorcast.data.statistics import Scaling
from sensorcast.data.weather import WEATHER
from sensorcast.data.windows import Framing
from sensorcast.errors import UserError
from sensorcast.metrics.calibration import Calibration
from sensorcast.models.building import build_model
from sensorcast.models.calling import call_model, fields_of
from sensorcast.models.channels import USUAL_CHANNELS, blank_batch, features_in_our_order
from sensorcast.runs import first_format, names
from sensorcast.runs.encoding import load_weights
from sensorcast.runs.parts import FORMAT, Parts

PERCENTILE_GRID = tuple(np.round([0, 0.1, *np.arange(1, 200) / 2, 99.9, 100], 1))


def names_a_config(code: Any) -> bool:
    """Whether `code`, a value of `--model`, is a config rather than a class."""
    return isinstance(code, Config) or (isinstance(code, str | Path) and str(code).endswith(".py"))


class Run(Parts):
    """Get one from `Run.open(folder)`, or from `Run.load(folder)` to hold it in memory."""

    def read(self, name: str) -> Any:
        content = super().read(name)
        if self.facts["format"] == 1:
            first_format.check(self, name, content)
        return content

    def write(self, parts: Mapping[str, Any], remove: Iterable[str] = ()) -> None:
        remove = tuple(remove)
        if self.facts["format"] == 1:  # what it keeps is checked one last time, and from then on has a checksum
            for name in first_format.CHECKS.keys() - parts.keys():
                if not names.matches(name, remove):
                    self.get(name)
            parts = {**parts, names.DESCRIPTION: parts.get(names.DESCRIPTION, self.facts) | {"format": FORMAT}}
        super().write(parts, remove)
        self.__dict__ = self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        """Without the cached properties, which follow from the parts."""
        return {"folder": self.folder, "store": self.store, "facts": self.facts}

    @property
    def trained(self) -> bool:
        """Whether the run has any weights."""
        return any(name.endswith(".pt") for name in self.listed())

    def scored(self, split: str) -> bool:
        """Whether the run has whole final scores on `split`."""
        needed = (names.SCORES, names.metrics(split), names.errors(split))
        return all(map(self.intact, needed)) and split in self.read(names.SCORES)

    @cached_property
    def config(self) -> Config:
        """The settings, with names in place of classes and functions."""
        return Config.unchecked(self.facts["config"])

    @property
    def series(self) -> list[str]:
        return self.facts["series"]

    @cached_property
    def schema(self) -> Schema:
        if "schema" in self.facts:
            return Schema.from_json(self.facts["schema"])
        if not self.station_ids:
            return Schema(self.clock, tuple(Variable(name) for name in self.series))
        static = tuple(Variable(name, "static") for name in COORDINATES)
        return Schema(self.clock, WEATHER, static=static, sites=tuple(self.station_ids))

    @cached_property
    def clock(self) -> Clock:
        return Clock(**self.facts["clock"])

    @cached_property
    def shape(self) -> Shape:
        return Shape(**self.facts["shape"])

    @cached_property
    def framing(self) -> Framing:
        return Framing(**self.facts["framing"])

    @cached_property
    def scaling(self) -> Scaling:
        return Scaling(**{name: np.array(values) for name, values in self.facts["scaling"].items()})

    @property
    def station_ids(self) -> list[str] | None:
        return self.facts["stations"] and self.facts["stations"]["ids"]

    @cached_property
    def coordinates(self) -> np.ndarray | None:
        return self.facts["stations"] and np.array(self.facts["stations"]["coordinates"], float)

    @cached_property
    def calibration(self) -> Calibration | None:
        return Calibration(**self.read(names.CALIBRATION)) if self.facts["quantiles"] else None

    @property
    def channel_order(self) -> Sequence[int]:
        """For each channel of the data, its place in the order of `models/channels.py`."""
        return self.facts.get("channel_order", range(USUAL_CHANNELS))

    def config_with(self, code: Any) -> Config:
        """The run's config with the user's `code` in place of its names: a model's class, a config, or None."""
        if not names_a_config(code):
            return self.config | {"MODEL.ARCH": code or self.config.MODEL.ARCH}
        given = load_config(code)
        # The run has the settings as they were used, but only a hash of each array among them.
        used = {key: value for key, value in self.config.MODEL.PARAM.items() if "array (" not in str(value)}
        own = {key: given[key] for key in ("MODEL.ARCH", "RUNNER", "RUNNER_OWN", "TRAIN.LOSS", "METRICS.FUNCS")}
        return self.config | own | {"MODEL.PARAM": given.MODEL.PARAM | used}

    def load_model(
        self, code: Any = None, refitted: bool = False, wrap: Callable[[Config, nn.Module], nn.Module] | None = None
    ) -> nn.Module:
        """The trained model, on the CPU.

        Args:
            code: the user's own class, or their config. Their code is never imported on the folder's word.
            refitted: take the weights that were trained on every row, if the run has them.
            wrap: gives the model to use in place of the one that is built, before any weights are put in.
        """
        saved = self.config.MODEL.ARCH
        if code is None and not (isinstance(saved, str) and is_ours(saved)):
            raise UserError(
                f"This run uses your own class, {saved}. Opening a run runs no code, so name it with --model."
            )
        weights = names.REFITTED if refitted and self.has(names.REFITTED) else self.facts["checkpoint"]
        if not self.has(weights):
            raise UserError(f"{self.folder} has no trained weights yet. Run the command that made it again to finish.")
        config = self.config_with(code)
        features = features_in_our_order(config.MODEL.FORWARD_FEATURES, self.channel_order)
        with torch.random.fork_rng(devices=[]):
            model = build_model(config.MODEL.ARCH, config.MODEL.PARAM, self.shape, self.get(names.GRAPH), features)
            model = wrap(config, model) if wrap else model
            if config.MODEL.SETUP_GRAPH and "history" not in fields_of(model):  # it makes parameters on its first call
                with torch.no_grad():
                    call_model(model.eval(), blank_batch(self.shape), self.shape.output_len)
        load_weights(model, self.read(weights)["model_state_dict"], self.folder / weights)
        return model.eval()
