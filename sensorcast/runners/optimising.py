"""The optimiser, its schedule and the running average of the weights."""

import inspect
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn, optim

from sensorcast.config.code import resolve
from sensorcast.config.schema import Config
from sensorcast.config.sections import Optimizer, Scheduler
from sensorcast.errors import UserError, unknown

EARLY_STEPS = 9  # the average of the weights forgets faster for about this many


@dataclass
class WarmupCosine:
    """One cycle over the whole run, set at every step. It has no state, so it resumes exactly."""

    optimizer: optim.Optimizer
    warmup: float = 0.1  # the share of the run spent rising
    floor: float = 0.02  # the last rate, as a share of the highest

    def __post_init__(self) -> None:
        if not (0 <= self.warmup <= 1 and 0 <= self.floor <= 1):
            raise ValueError("warmup and floor are shares, from 0 to 1")
        self.peaks = [float(group["lr"]) for group in self.optimizer.param_groups]

    def set_progress(self, done: float) -> None:
        falling = max(done - self.warmup, 0) / max(1 - self.warmup, 1e-9)
        factor = done / self.warmup if done < self.warmup else (1 + math.cos(math.pi * falling)) / 2
        for group, peak in zip(self.optimizer.param_groups, self.peaks, strict=True):
            group["lr"] = peak * (self.floor + (1 - self.floor) * factor)


def _build(
    key: str, settings: Optimizer | Scheduler, library: ModuleType, first: Any, extras: Mapping[str, Any]
) -> Any:
    """The class that the section `key` names, given `first`, its `settings`, and whichever `extras` it takes."""
    kind = resolve(settings.TYPE)
    given = dict(settings.PARAM)
    if isinstance(kind, str):
        known = {name: item for name, item in vars(library).items() if isinstance(item, type) and name[0] != "_"}
        known |= {"WarmupCosine": WarmupCosine} if library is optim.lr_scheduler else {}
        if kind not in known:
            raise unknown(f"{key}.TYPE", kind, known)
        kind = known[kind]
    names = inspect.signature(kind).parameters
    if library is optim.lr_scheduler and "verbose" not in names:  # older configs have it, and torch has dropped it
        given.pop("verbose", None)
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in names.values()):
        for name in given.keys() - names.keys():
            raise unknown("config key", f"{key}.PARAM.{name}", (f"{key}.PARAM.{known}" for known in names))
    try:
        return kind(first, **{**{name: value for name, value in extras.items() if name in names}, **given})
    except (TypeError, ValueError, KeyError, RuntimeError) as error:
        raise UserError(f"{key}.PARAM does not suit {kind.__name__}: {error}") from error


def build_optimizer(config: Config, parameters: list[nn.Parameter], device: torch.device) -> optim.Optimizer:
    """The optimiser of `config`, for `parameters` on `device`."""
    adam = config.TRAIN.OPTIM.TYPE in ("Adam", "AdamW") and "foreach" not in config.TRAIN.OPTIM.PARAM
    extras = {"fused": True} if adam and all(p.is_floating_point() for p in parameters) else {}
    # A model with nothing to learn still needs an optimiser for BasicTS's hooks.
    held = parameters or [nn.Parameter(torch.zeros(1, device=device))]
    graphed = bool(config.TRAIN.CUDA_GRAPH) and device.type == "cuda"
    return _build("TRAIN.OPTIM", config.TRAIN.OPTIM, optim, held, extras | {"capturable": graphed})


def build_schedule(config: Config, optimizer: optim.Optimizer) -> Any:
    """The scheduler of `config` for `optimizer`, or None."""
    if config.TRAIN.LR_SCHEDULER.TYPE is None:
        return None
    watching = config.TRAIN.LR_SCHEDULER.TYPE in ("ReduceLROnPlateau", optim.lr_scheduler.ReduceLROnPlateau)
    extras = {"mode": config.METRICS.BEST} if watching else {}
    return _build("TRAIN.LR_SCHEDULER", config.TRAIN.LR_SCHEDULER, optim.lr_scheduler, optimizer, extras)


class Average:
    """An exponential average of the weights, which is what gets validated and kept. A decay of 0 turns it off."""

    def __init__(self, parameters: list[nn.Parameter], decay: float) -> None:
        self.decay = decay
        self.live = [parameter.data for parameter in parameters] if decay else []
        self.weights = [weight.clone() for weight in self.live]

    def update(self, step: int) -> None:
        if self.live:  # early on it forgets faster, so that the first weights do not linger
            torch._foreach_lerp_(self.weights, self.live, 1 - min(self.decay, step / (step + EARLY_STEPS)))

    @contextmanager
    def applied(self) -> Iterator[None]:
        kept = [weight.clone() for weight in self.live]
        copy_all(self.live, self.weights)
        try:
            yield
        finally:
            copy_all(self.live, kept)


def copy_all(targets: list[Tensor], sources: list[Tensor]) -> None:
    """Copy each of `sources` into the one of `targets` at its place."""
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)
