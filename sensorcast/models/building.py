"""From `MODEL.ARCH` and `MODEL.PARAM` to a model that suits the data. Every model is built here."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import nn

from sensorcast.config.code import resolve
from sensorcast.data.shape import Shape
from sensorcast.errors import UserError
from sensorcast.models.builtin_settings import builtin_name
from sensorcast.models.protocol import Sized

ADJUSTABLE = ("time_of_day_size", "day_of_week_size")  # a config may size these otherwise than the data's calendar


def sized_config(kind: Sized, param: Mapping[str, Any], shape: Shape) -> dict[str, Any]:
    """The config of the class `kind`: what `shape` fixes, and the settings `param`."""
    sizes = kind.sizes(shape)
    for name, size in sizes.items():
        if param.get(name, size) != size and name not in ADJUSTABLE:
            raise UserError(
                f"MODEL.PARAM.{name} is {param[name]}, but the data gives {size}. Change it, or leave it out."
            )
    return {**sizes, **param}


def build_model(
    arch: Any,
    param: Mapping[str, Any],
    shape: Shape,
    graph: np.ndarray | None = None,
    features: list[int] | None = None,
) -> nn.Module:
    """A new model that keeps the protocol. Other people's classes are adapted to it.

    Args:
        arch: a class, `path.py:Class`, `module:Class` or `basicts.Name`.
        param: its settings. What the data fixes may be left out.
        shape: the sizes of the data.
        graph: the data's adjacency matrix, if it has one.
        features: the channels that a class in the older style reads.
    """
    kind = resolve(arch)
    # The adapters are imported only when needed, since they import BasicTS, which is slow.
    if name := builtin_name(kind):
        from sensorcast.models.builtin import build_builtin

        return build_builtin(name, param, shape)
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        raise UserError(f"MODEL.ARCH must be a torch module class, path.py:Class or basicts.Name, not {arch!r}.")
    if isinstance(kind, Sized):
        return kind(sized_config(kind, param, shape))
    from sensorcast.models.foreign import build_foreign

    return build_foreign(kind, param, shape, graph, features)
