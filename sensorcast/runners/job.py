"""Everything that one run is made of, checked before anything is written."""

import inspect
import random
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from sensorcast.config.code import as_json, resolve
from sensorcast.config.schema import Config
from sensorcast.data.batches import Batches
from sensorcast.data.names import stock_scaler
from sensorcast.data.panel import Panel
from sensorcast.data.statistics import Scaling
from sensorcast.data.task import Task
from sensorcast.errors import UserError, unknown
from sensorcast.metrics.masked import extra_arguments, find_metric
from sensorcast.models.building import build_model
from sensorcast.models.calling import HISTORY_KEYS, call_model, fields_of
from sensorcast.models.channels import FURTHER_FIELDS, USUAL_CHANNELS, features_in_our_order
from sensorcast.models.protocol import gives_quantiles
from sensorcast.models.registry import model_name
from sensorcast.runners import hooks
from sensorcast.runners.opening import DescribedPanel, channel_order, with_own_split
from sensorcast.runners.ranks import Ranks
from sensorcast.runs import FORMAT, names
from sensorcast.runs.identity import digest, identity, model_code

if TYPE_CHECKING:
    from sensorcast.runners.runner import SimpleTimeSeriesForecastingRunner


def seed_everything(seed: int) -> None:
    """Give `seed` to Python's, NumPy's and torch's generators."""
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


def _loss(config: Config) -> Callable[..., Tensor]:
    loss = find_metric(config.TRAIN.LOSS)
    given = config.TRAIN.LOSS_ARGS
    if not given:
        return loss
    taken = inspect.signature(getattr(loss, "forward", loss)).parameters
    for name in given.keys() - taken.keys():
        raise unknown("config key", f"TRAIN.LOSS_ARGS.{name}", (f"TRAIN.LOSS_ARGS.{one}" for one in taken))
    return partial(getattr(loss, "forward", loss), **given)


class Job:
    """The data, the model, the loss and the metrics of `config`.

    Args:
        config: the run's settings.
        panel: its data.
        runner_class: its runner, which is built later, once there is a folder.
        device: where the model and the batches go.
        scaling: that of weights which are trained already. By default it is fitted.
    """

    def __init__(
        self,
        config: Config,
        panel: Panel,
        runner_class: "type[SimpleTimeSeriesForecastingRunner]",
        device: torch.device,
        scaling: Scaling | None = None,
    ) -> None:
        self.config = config
        self.runner_class = runner_class
        self.device = device
        self.ranks = Ranks()
        self.name = model_name(config)
        self.best_file = names.best_checkpoint(self.name, config.METRICS.TARGET)

        self.task = Task(with_own_split(config, panel), panel, runner_class.chained)
        self.scaling = scaling or self._fitted_scaling()
        self.channel_order = channel_order(panel)
        if isinstance(panel, DescribedPanel):  # as in the STID release, only the first channel is scaled
            unscaled = dict.fromkeys(panel.inputs, Scaling(np.zeros(1), np.ones(1)))
            self.task.profile = replace(self.task.profile, scalings=unscaled)

        self.loss = _loss(config)
        self.metrics = {name: find_metric(function) for name, function in config.METRICS.FUNCS.items()}
        for function in (self.loss, *self.metrics.values()):
            if isinstance(function, nn.Module):
                function.to(device)
        for name, function in self.metrics.items():
            if extra := extra_arguments(function):
                raise UserError(f"The metric {name} takes `{extra[0]}`, and a metric gets only the batch. Remove it.")

        seed_everything(config.ENV.SEED)
        features = features_in_our_order(config.MODEL.FORWARD_FEATURES, self.channel_order)
        model = build_model(config.MODEL.ARCH, config.MODEL.PARAM, self.task.shape, panel.graph, features)
        self.use_model(move_model(model, device))
        self._require_what_the_model_asks_for()
        if hooks.takes_older_steps(runner_class):
            self._require_older_steps_suit()
        if config.MODEL.SETUP_GRAPH and not hooks.is_customised(runner_class):  # which calls the model its own way
            batch = self.batches.inputs(*self.task.index("train").locate(np.zeros(2, int)), self.fields)
            call_model(self.model.eval(), batch, self.task.framing.output_len)

    def use_model(self, model: nn.Module) -> None:
        """Make `model` the one that is scored and saved."""
        self.model = model
        self.fields = fields_of(model)

    def _fitted_scaling(self) -> Scaling:
        kind = resolve(self.config.SCALER.TYPE)
        if kind is None or (stock_scaler(kind) and not self.config.SCALER.OWN):
            return self.task.scaling
        from sensorcast.legacy.own_classes import fit_scaler

        return fit_scaler(self.config, kind, self.task)

    def _require_what_the_model_asks_for(self) -> None:
        config = self.config
        for field, key in HISTORY_KEYS.items():
            if field in self.fields and not config[key]:
                raise UserError(f"{self.name} asks for `{field}`, which needs {key}. Set it.")
        if config.TRAIN.DATA.SERIES and "series" not in self.fields:
            raise UserError(f"TRAIN.DATA.SERIES needs a model that asks for `series`, and {self.name} does not.")
        if "history" in self.fields or self.task.framing.stacked:
            self.task.windows.row_origins(np.zeros(0, int))  # refuses a period shorter than a step
        if config.EVAL.MEMBERS > 1 and "history" not in self.fields:
            raise UserError(f"EVAL.MEMBERS anchors members on different past periods, and {self.name} reads none.")
        further = max(config.MODEL.FORWARD_FEATURES or [0]) >= USUAL_CHANNELS
        if further and "inputs" in self.fields and not {*FURTHER_FIELDS} & {*self.fields}:
            raise UserError(
                f"MODEL.FORWARD_FEATURES names channels past the calendar, and {self.name} does not ask for `past` "
                "or `known`. Leave them out, or raise the model's input_dim if it has one."
            )

    def _require_older_steps_suit(self) -> None:
        unsuited = {
            "TRAIN.CUDA_GRAPH": self.config.TRAIN.CUDA_GRAPH,
            "TRAIN.DATA.SERIES": self.config.TRAIN.DATA.SERIES,
            "folded training": self.runner_class.chained,
            f"the quantiles of {self.name}": gives_quantiles(self.model),
        }
        own = hooks.overridden(self.runner_class, hooks.OLDER_FORECASTING + hooks.OLDER_TRAINING)
        for what in (what for what, used in unsuited.items() if used):
            raise UserError(
                f"{self.runner_class.__name__} uses hooks of BasicTS 0.5 ({', '.join(own) or 'its steps'}), which "
                f"cannot be honoured with {what}. Use a runner of sensorcast's, and override `_forward` if need be."
            )

    @cached_property
    def batches(self) -> Batches:
        return Batches(self.task.panel, self.task.windows, self.scaling, self.device, self.task.profile)

    @cached_property
    def identity(self) -> str:
        """Equal for two jobs only if one may take up the other's checkpoints."""
        return identity(self.config, self.task.panel, self.ranks.size, running=True)

    @cached_property
    def model_code(self) -> str:
        return model_code(self.config)

    def protocol(self, part: str) -> dict[str, Any]:
        """What must be equal for two runs' scores on the split `part` to be ranked together."""
        config = self.config
        task = self.task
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
        task = self.task
        panel = task.panel
        rows = panel.coordinates.tolist() if panel.schema.sites else []
        places = [[None if np.isnan(value) else value for value in row] for row in rows]
        return {
            "format": FORMAT,
            "name": self.name,
            "identity": self.identity,
            "model_code": self.model_code,
            "checkpoint": self.best_file,
            "parameters": sum(parameter.numel() for parameter in self.model.parameters()),
            "quantiles": gives_quantiles(self.model),
            "forecasting_hooks": hooks.overridden(self.runner_class, hooks.FORECASTING),
            "channel_order": self.channel_order,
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
