"""A user's own class: BasicTS 1.1's `Model(config)`, or the older `Model(**PARAM)` with `history_data`."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from basicts.configs import BasicTSModelConfig
from torch import Tensor, nn

from sensorcast.data.shape import Shape
from sensorcast.errors import UserError
from sensorcast.metrics.masked import parameter_names
from sensorcast.models.adapting import with_adapter
from sensorcast.models.adjacency import GRAPH_NAMES, graph_argument, with_graphs
from sensorcast.models.builtin import build_builtin, builtin_name
from sensorcast.models.builtin_settings import require_known

SERIES = ("num_features", "num_nodes", "num_node", "n_nodes", "node_num", "n_vertex", "num_of_vertices", "enc_in")
INPUT_LEN = ("input_len", "seq_len", "seq_length", "input_length", "in_len", "in_steps", "history_len", "window")
OUTPUT_LEN = ("output_len", "pred_len", "horizon", "output_length", "out_len", "out_steps", "prediction_length")
SLOTS, DAYS = ("time_of_day_size", "steps_per_day", "num_time_in_day"), ("day_of_week_size", "num_day_in_week")
CHANNELS = ("in_dim", "input_dim", "in_channels")
CONFIGS = ("config", "configs", "cfg", "args", "model_config", "model_args")
OLDER = ("history_data", "future_data", "batch_seen")


class OlderForward(nn.Module):
    """Calls a `forward` that works on (batch, length, series, channel): value, time of day, day of week."""

    forward_features: list[int]

    def _channels(self, values: Tensor, calendar: Tensor) -> Tensor:
        every = (values, *(calendar[..., column, None].expand_as(values) for column in range(2)))
        return torch.stack([every[channel] for channel in self.forward_features], dim=-1)

    def forward(
        self,
        inputs: Tensor,
        inputs_timestamps: Tensor,
        targets: Tensor,
        targets_timestamps: Tensor,
        step: int = 0,
        epoch: int | None = None,
    ) -> Any:
        older, future = super().forward, self._channels(targets[: len(inputs)], targets_timestamps)
        offered = {"future_data": future, "batch_seen": step, "epoch": epoch, "train": self.training}
        taken = inspect.signature(older).parameters
        if not _takes_any(taken):
            offered = {name: value for name, value in offered.items() if name in taken}
        output = older(self._channels(inputs, inputs_timestamps), **offered)
        result = dict(output) if isinstance(output, Mapping) else {"prediction": output}
        if isinstance(result.get("prediction"), Tensor) and result["prediction"].dim() == 4:
            result["prediction"] = result["prediction"][..., 0]
        return {name: value for name, value in result.items() if name not in ("inputs", "targets", "targets_mask")}


def _takes_any(taken: Mapping[str, inspect.Parameter]) -> bool:
    return any(one.kind is one.VAR_KEYWORD for one in taken.values())


def _sizes(shape: Shape) -> dict[str, int]:
    sizes = shape.series, shape.input_len, shape.output_len, shape.slots, shape.days
    groups = SERIES, INPUT_LEN, OUTPUT_LEN, SLOTS, DAYS
    return {name: size for names, size in zip(groups, sizes, strict=True) for name in names}


def _features(given: Mapping[str, Any]) -> list[int]:
    """As many channels as the class is told, or by default expects, to read."""
    count = next((given[name] for name in CHANNELS if given.get(name) in (1, 2, 3)), 3)
    return list(range(count))


def _config_class(cls: type, taken: Mapping[str, inspect.Parameter], param: Mapping[str, Any]) -> Any:
    """The class of the config that the constructor takes, or None if it takes its settings one by one."""
    first = next(iter(taken.values()), None)
    if first is None or first.kind is not first.POSITIONAL_OR_KEYWORD or first.name in param:
        return None
    kind = first.annotation
    kind = getattr(inspect.getmodule(cls), kind, None) if isinstance(kind, str) else kind
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):  # it holds the model's own defaults
        return kind
    return BasicTSModelConfig if first.name in CONFIGS or kind is BasicTSModelConfig else None


def _from_config(cls: type, kind: type, param: dict[str, Any], offered: dict[str, Any]) -> nn.Module:
    if not dataclasses.is_dataclass(kind):
        return cls(kind(offered | param))
    names = [field.name for field in dataclasses.fields(kind)]
    require_known(param, names)
    return cls(kind(**{name: value for name, value in (offered | param).items() if name in names}))


def _from_keywords(
    cls: type, taken: Mapping[str, inspect.Parameter], param: dict[str, Any], offered: dict[str, Any]
) -> nn.Module:
    if not _takes_any(taken):
        require_known(param, taken)
    given = {name: value for name, value in offered.items() if name in taken} | param
    for name, one in taken.items():
        if name not in given and one.default is one.empty and one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL):
            raise KeyError(name)
    while True:
        try:
            return cls(**given)
        except KeyError as error:  # a class with **kwargs shows what it wants only by looking for it
            wanted = next(iter(error.args), None)
            if wanted in given or wanted not in offered or not _takes_any(taken):
                raise
            given[wanted] = offered[wanted]


def _lacking(cls: type, name: str) -> UserError:
    if name in GRAPH_NAMES:
        return UserError(
            f"{cls.__name__} needs an adjacency matrix as `{name}`, and this data has no graph. "
            f"Use a data set that has one, or give MODEL.PARAM.{name} in a config file."
        )
    return UserError(f"{cls.__name__} needs `{name}`. Give it as MODEL.PARAM.{name} in a config file.")


def build_foreign(
    cls: type[nn.Module],
    param: Mapping[str, Any],
    shape: Shape,
    graph: np.ndarray | None = None,
    features: list[int] | None = None,
) -> nn.Module:
    """Arguments that the data fixes are filled in by their usual names, unless `param` has them."""
    if name := builtin_name(cls):
        return build_builtin(name, param, shape)
    older = any(name in OLDER for name in parameter_names(cls.forward))
    taken = dict(list(inspect.signature(cls.__init__).parameters.items())[1:])
    given = with_graphs(param, graph)
    offered: dict[str, Any] = _sizes(shape)
    if older:
        features = features or _features({name: one.default for name, one in taken.items()} | given)
        offered |= dict.fromkeys(CHANNELS, len(features)) | {"output_dim": 1}
        # Graph WaveNet and MTGNN call the horizon `out_dim`; beside a horizon it counts channels.
        offered["out_dim"] = 1 if {*taken, *given} & {*OUTPUT_LEN} else shape.output_len
    config = _config_class(cls, taken, given)
    if graph is not None:
        names = GRAPH_NAMES if config or _takes_any(taken) else GRAPH_NAMES.keys() & taken.keys()
        offered |= {name: graph_argument(graph, GRAPH_NAMES[name]) for name in names if name not in given}
    try:
        model = _from_config(cls, config, given, offered) if config else _from_keywords(cls, taken, given, offered)
    except KeyError as error:
        raise _lacking(cls, str(next(iter(error.args), ""))) from error
    except AttributeError as error:
        if isinstance(error.obj, BasicTSModelConfig) and error.name:
            raise _lacking(cls, error.name) from error
        raise
    if older:
        model.forward_features = features  # type: ignore[assignment]
        return with_adapter(model, OlderForward)
    return model
