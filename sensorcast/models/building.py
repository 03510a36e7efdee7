"""From a config to a model that suits the data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import nn

from sensorcast.config.code import resolve
from sensorcast.data.shape import Shape
from sensorcast.errors import UserError

ADJUSTABLE = ("time_of_day_size", "day_of_week_size")  # a config may size these otherwise than the data's calendar


def build_model(
    arch: Any,
    param: Mapping[str, Any],
    shape: Shape,
    graph: np.ndarray | None = None,
    features: list[int] | None = None,
) -> nn.Module:
    """A class with a `sizes(shape)` method is told through it what the data fixes. Others are adapted."""
    if isinstance(arch, str) and arch.startswith("basicts.") and ":" not in arch:
        from sensorcast.models.builtin import build_builtin

        return build_builtin(arch.removeprefix("basicts."), param, shape)
    kind = resolve(arch)
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        raise UserError(f"MODEL.ARCH must be a torch module class, path.py:Class or basicts.Name, not {arch!r}.")
    sized = getattr(kind, "sizes", None)
    if sized is None:
        from sensorcast.models.foreign import build_foreign

        return build_foreign(kind, param, shape, graph, features)
    sizes = sized(shape)
    for name, size in sizes.items():
        if param.get(name, size) != size and name not in ADJUSTABLE:
            raise UserError(
                f"MODEL.PARAM.{name} is {param[name]}, but the data gives {size}. Change it, or leave it out."
            )
    return kind({**sizes, **param})
