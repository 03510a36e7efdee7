"""The runners that a config names, and that a user subclasses with the hooks of either BasicTS."""

import inspect
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from basicts.runners import BasicTSRunner
from torch import nn

from sensorcast.config.code import as_json, resolve
from sensorcast.config.schema import Config
from sensorcast.data.batches import Batch
from sensorcast.data.statistics import Scaling
from sensorcast.errors import UserError
from sensorcast.legacy.configs import OldConfig, old_config
from sensorcast.models.adapting import rerouted, without_adapter
from sensorcast.models.calling import fields_of
from sensorcast.models.channels import CALENDAR_FIELDS, FURTHER_FIELDS
from sensorcast.models.foreign import OlderForward, adapted
from sensorcast.runners import hooks
from sensorcast.runners.job import Job, move_model
from sensorcast.runners.older_hooks import OlderHooks

log = logging.getLogger("sensorcast")
GIVEN_BY_THE_CALL = ("targets", "targets_mask", "step", "epoch", "train")


@dataclass
class Context:
    """What a runner is built around. One that only forecasts has no job and no folder."""

    config: Config
    model: nn.Module
    scaling: Scaling
    order: Sequence[int]  # of the data's channels
    job: Job | None = None
    folder: Path | None = None


class SimpleTimeSeriesForecastingRunner(OlderHooks):
    """Trains on windows. Its name is the STID release's.

    A subclass's constructor takes `cfg`, as in BasicTS, or else a job and its `folder`, and passes them on.
    """

    def __init__(self, cfg: OldConfig | Job, folder: Path | None = None) -> None:
        cfg = _cfg_for(_context_of(cfg, folder)) if isinstance(cfg, Job) else cfg
        context: Context = vars(cfg)["context"]
        if as_json(cfg) != as_json(old_config(context.config)):
            raise UserError(f"{type(self).__name__}.__init__ changes `cfg`, too late to count. Change the config.")
        if context.job and context.folder:
            super().__init__(context.job, context.folder)
        else:
            self.to_running_device = lambda data: data
            self.logger = log
            self.config = context.config
        self.output_len = context.config.DATASET.PARAM.output_len
        self.model = context.model
        self._set_older_attributes(cfg, context.scaling, context.order)
        self._take_model(context)

    def _take_model(self, context: Context) -> None:
        """Set `self.model` for the hooks to call, and `self.forecasting` for all that is outside the runner."""
        older = hooks.takes_older_steps(type(self))
        model = self.define_model(self.older_cfg)
        if model is not context.model:
            model = adapted(model, [context.order[one] for one in self.forward_features or range(len(context.order))])
            model = move_model(model, context.job.device) if context.job else model
        self.model = self.forecasting = model
        fields = [name for name in fields_of(model) if name not in GIVEN_BY_THE_CALL]
        if older:
            self.model = without_adapter(model) if isinstance(model, OlderForward) else model
            self._learn = self._older_step
            fields = [*(fields if "inputs" in fields else ()), *CALENDAR_FIELDS, *FURTHER_FIELDS]
            self.forecasting = rerouted(model, self._older_forecast, fields)
        elif hooks.overridden(type(self), ["_forward"]):
            self.forecasting = rerouted(model, self._newer_forecast, fields_of(model))
        if context.job:
            context.job.use_model(self.forecasting)

    def _newer_forecast(self, batch: Batch) -> dict[str, Any]:
        return self._forward(self.model, batch, 0, None)

    @classmethod
    def around(cls, context: Context) -> "SimpleTimeSeriesForecastingRunner":
        """An instance for `context`, whichever way its constructor is written."""
        cfg = _cfg_for(context)
        parameters = inspect.signature(cls).parameters.values()
        if sum(one.default is one.empty and one.kind is one.POSITIONAL_OR_KEYWORD for one in parameters) == 2:
            return cls(context.job or cfg, context.folder)
        return cls(cfg)

    @classmethod
    def serve(cls, config: Config, model: nn.Module, scaling: Scaling, order: Sequence[int]) -> nn.Module:
        """`model`, called through this class's hooks, for forecasts made with no data set. See `Context`."""
        return cls.around(Context(config, model, scaling, order)).forecasting


class FoldedForecastingRunner(SimpleTimeSeriesForecastingRunner):
    """Trains on folded periods: each row forecasts the next, and every row but the first is a target."""

    chained = True


def _context_of(job: Job, folder: Path | None) -> Context:
    return Context(job.config, job.model, job.scaling, job.channel_order, job, folder)


def _cfg_for(context: Context) -> OldConfig:
    cfg = old_config(context.config)
    vars(cfg)["context"] = context
    return cfg


def runner_class(config: Config) -> type[SimpleTimeSeriesForecastingRunner]:
    """The runner of `config`. BasicTS 1.1's own, or a subclass of it, gets our loop beneath it."""
    kind = resolve(config.RUNNER)
    if kind is BasicTSRunner:
        return SimpleTimeSeriesForecastingRunner
    if not (isinstance(kind, type) and issubclass(kind, BasicTSRunner)):
        raise UserError(f"RUNNER must be a runner of sensorcast or of BasicTS, or a subclass of one, not {kind!r}.")
    if not issubclass(kind, SimpleTimeSeriesForecastingRunner):
        kind = type(kind.__name__, (kind, SimpleTimeSeriesForecastingRunner), {"__module__": kind.__module__})
    hooks.require_honoured(kind)
    return kind


def build_runner(job: Job, folder: Path) -> SimpleTimeSeriesForecastingRunner:
    """The runner of `job`, working in `folder`. From now on, the job's model is called through its hooks."""
    runner = job.runner_class.around(_context_of(job, folder))
    name = type(runner).__name__
    if runner.taskflow is not runner.cfg.taskflow:
        raise UserError(f"{name}.taskflow cannot be honoured. Override `_forward` instead.")
    if job.config.MODEL.SETUP_GRAPH and hooks.is_customised(job.runner_class):
        with torch.no_grad():
            runner.setup_graph(runner.older_cfg, train=True)
    for hook in hooks.overridden(job.runner_class, ("metric_forward", "_metric_forward")):
        log.info("%s.%s gives the training loss. Scores come from METRICS.FUNCS alone.", name, hook)
    return runner
