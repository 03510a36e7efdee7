"""Everything that one run is made of, checked before anything is written."""

import random
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sensorcast.config.code import as_json
from sensorcast.config.schema import Config
from sensorcast.data.batches import Batches
from sensorcast.data.panel import Panel
from sensorcast.data.statistics import Scaling
from sensorcast.data.task import Task
from sensorcast.errors import UserError
from sensorcast.files import checksum
from sensorcast.metrics.masked import extra_arguments, find_metric
from sensorcast.models.building import build_model
from sensorcast.models.calling import HISTORY_KEYS, call_model, fields_of
from sensorcast.models.protocol import gives_quantiles
from sensorcast.models.registry import model_name
from sensorcast.runners.ranks import Ranks
from sensorcast.runs import FORMAT, names
from sensorcast.runs.identity import digest, identity, model_code

file_digest = checksum


def seed_everything(seed: int) -> None:
    for seed_with in (random.seed, np.random.seed, torch.manual_seed):
        seed_with(seed)


def move_model(model: nn.Module, device: torch.device) -> nn.Module:
    """`model.to(device)`, which here also moves the graphs and other tensors that it keeps as plain attributes."""

    def moved(value: Any) -> Any:
        if type(value) in (list, tuple) and any(isinstance(item, Tensor | list | tuple) for item in value):
            return type(value)(map(moved, value))
        return value.to(device) if type(value) is Tensor and value.is_floating_point() else value

    model.to(device)
    for module in model.modules() if device.type != "cpu" else ():
        vars(module).update({name: moved(value) for name, value in vars(module).items()})
    return model


class Job:
    def __init__(
        self, config: Config, panel: Panel, chained: bool, device: torch.device, scaling: Scaling | None = None
    ) -> None:
        self.config, self.device, self.ranks, self.name = config, device, Ranks(), model_name(config)
        self.task = task = Task(config, panel, chained)
        self.scaling = scaling or task.scaling
        self.loss = find_metric(config.TRAIN.LOSS)
        self.metrics = {name: find_metric(function) for name, function in config.METRICS.FUNCS.items()}
        for function in (self.loss, *self.metrics.values()):
            if isinstance(function, torch.nn.Module):
                function.to(device)
        for name, function in self.metrics.items():
            if extra := extra_arguments(function):
                raise UserError(
                    f"The metric {name} takes `{extra[0]}`, and metrics are given only the batch. Remove it."
                )
        seed_everything(config.ENV.SEED)
        arch, param, features = (config[f"MODEL.{key}"] for key in ("ARCH", "PARAM", "FORWARD_FEATURES"))
        self.model = move_model(build_model(arch, param, task.shape, panel.graph, features), device)
        self.fields = fields_of(self.model)
        for field, key in HISTORY_KEYS.items():
            if field in self.fields and not config[key]:
                raise UserError(f"{self.name} asks for `{field}`, which needs {key}. Set it.")
        if config.TRAIN.DATA.SERIES and "series" not in self.fields:
            raise UserError(f"TRAIN.DATA.SERIES needs a model that asks for `series`, and {self.name} does not.")
        if "history" in self.fields or task.framing.stacked:
            task.windows.row_origins(np.zeros(0, int))  # refuses a period shorter than a step
        if config.EVAL.MEMBERS > 1 and "history" not in self.fields:
            raise UserError(f"EVAL.MEMBERS anchors members on different past periods, and {self.name} reads none.")
        if config.MODEL.SETUP_GRAPH:  # some models make their parameters on the first call
            batch = self.batches.inputs(*task.index("train").locate(np.zeros(2, int)), self.fields)
            call_model(self.model.eval(), batch, task.framing.output_len)
        self.best_file = names.best_checkpoint(self.name, config.METRICS.TARGET)

    @cached_property
    def batches(self) -> Batches:
        return Batches(self.task.panel, self.task.windows, self.scaling, self.device, self.task.profile)

    @cached_property
    def identity(self) -> str:
        """Equal for two jobs only if one may take up the other's checkpoints."""
        return identity(self.config, self.task.panel, self.ranks.size, running=True)

    def protocol(self, part: str) -> dict[str, Any]:
        """What must be equal for two runs' scores to be ranked together."""
        config, task = self.config, self.task
        length = task.framing.output_len * config.EVAL.ROUNDS
        origins = task.split.origins(part, length)[:: config.TEST.STRIDE]
        return {
            "data": task.panel.fingerprint[:16],
            "origins": [origins.start, origins[-1], origins.step],
            "horizon": length,
            "null": task.framing.null,
            "filled": task.framing.filled,
            "units": "data" if config.SCALER.PARAM.rescale else f"scaled {digest(self.scaling.std.round(9))}",
        }

    def facts(self) -> dict[str, Any]:
        """The content of `run.json`."""
        task, panel = self.task, self.task.panel
        rows = panel.coordinates.tolist() if panel.schema.sites else []
        places = [[None if np.isnan(value) else value for value in row] for row in rows]
        return {
            "format": FORMAT,
            "name": self.name,
            "identity": self.identity,
            "model_code": model_code(self.config),
            "checkpoint": self.best_file,
            "parameters": sum(parameter.numel() for parameter in self.model.parameters()),
            "quantiles": gives_quantiles(self.model),
            "data": {
                "name": panel.name,
                "fingerprint": panel.fingerprint,
                "synthetic": panel.synthetic,
                "steps": panel.steps,
                "first_time": str(panel.times[0]),
                "last_time": str(panel.times[-1]),
            },
            "split": asdict(task.split),
            "clock": asdict(panel.clock),
            "shape": asdict(task.shape),
            "framing": asdict(task.framing),
            "config": as_json(self.config),
            "series": panel.series,
            "stations": {"ids": list(panel.schema.sites), "coordinates": places} if panel.schema.sites else None,
            "schema": panel.schema.to_json(),
            "scaling": {name: values.tolist() for name, values in asdict(self.scaling).items()},
        }
