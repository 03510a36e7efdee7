"""A user's own class: BasicTS 1.1's `Model(config)`, or the older `Model(**PARAM)` with `history_data`."""

import ast
import dataclasses
import inspect
import textwrap
from collections.abc import Container, Iterable, Mapping
from typing import Any

import numpy as np
from basicts.configs import BasicTSModelConfig
from torch import Tensor, nn

from sensorcast.data.shape import Shape
from sensorcast.errors import UserError
from sensorcast.legacy.configs import OldConfig
from sensorcast.metrics.masked import parameter_names
from sensorcast.models.adapting import with_adapter
from sensorcast.models.adjacency import GRAPH_NAMES, graph_argument, with_graphs
from sensorcast.models.builtin_settings import require_known
from sensorcast.models.channels import FURTHER_FIELDS, USUAL_CHANNELS, stacked_channels

SERIES = ("num_features", "num_nodes", "num_node", "n_nodes", "node_num", "n_vertex", "num_of_vertices", "enc_in")
INPUT_LEN = ("input_len", "seq_len", "seq_length", "input_length", "in_len", "in_steps", "history_len", "window")
OUTPUT_LEN = ("output_len", "pred_len", "horizon", "output_length", "out_len", "out_steps", "prediction_length")
SLOTS = ("time_of_day_size", "steps_per_day", "num_time_in_day")
DAYS = ("day_of_week_size", "num_day_in_week")
CHANNELS = ("in_dim", "input_dim", "in_channels")
CONFIGS = ("config", "configs", "cfg", "args", "model_config", "model_args")
OLDER = ("history_data", "future_data", "batch_seen")


class OlderForward(nn.Module):
    """Calls a `forward` that works on (batch, length, series, channel)."""

    forward_features: list[int]  # in the order of `channels.py`

    @property
    def unused_fields(self) -> tuple[str, ...]:
        return FURTHER_FIELDS if max(self.forward_features) < USUAL_CHANNELS else ()

    def forward(
        self,
        inputs: Tensor,
        inputs_timestamps: Tensor,
        targets: Tensor,
        targets_timestamps: Tensor,
        known: Any = None,
        past: Any = None,
        step: int = 0,
        epoch: int | None = None,
    ) -> Any:
        calendars = {"inputs_timestamps": inputs_timestamps, "targets_timestamps": targets_timestamps}
        batch = {"inputs": inputs, "known": known, "past": past} | calendars
        history, future = stacked_channels(batch, targets[: len(inputs)], self.forward_features)
        offered = {"future_data": future, "batch_seen": step, "epoch": epoch, "train": self.training}
        output = super().forward(history, **taken_by(super().forward, offered))
        result = dict(output) if isinstance(output, Mapping) else {"prediction": output}
        if isinstance(result.get("prediction"), Tensor) and result["prediction"].dim() == history.dim():
            result["prediction"] = result["prediction"][..., 0]
        return {name: value for name, value in result.items() if name not in ("inputs", "targets", "targets_mask")}


def _takes_any(taken: Mapping[str, inspect.Parameter]) -> bool:
    return any(one.kind is one.VAR_KEYWORD for one in taken.values())


def taken_by(function: Any, offered: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the `offered` keywords that `function` takes."""
    taken = inspect.signature(function).parameters
    return {name: value for name, value in offered.items() if name in taken or _takes_any(taken)}


def _is_older(cls: type[nn.Module]) -> bool:
    return any(name in OLDER for name in parameter_names(cls.forward))


def adapted(model: nn.Module, features: list[int] | None) -> nn.Module:
    """`model`, made to keep our protocol if it has the older `forward`. It then reads the channels `features`."""
    if not _is_older(type(model)):
        return model
    model.forward_features = features  # type: ignore[assignment]
    return with_adapter(model, OlderForward)


def _sizes(shape: Shape) -> dict[str, int]:
    sizes = {
        SERIES: shape.series,
        INPUT_LEN: shape.input_len,
        OUTPUT_LEN: shape.output_len,
        SLOTS: shape.slots,
        DAYS: shape.days,
    }
    return {name: size for names, size in sizes.items() for name in names}


def _features(given: Mapping[str, Any]) -> list[int]:
    """As many channels as the class is told, or by default expects, to read."""
    count = next((given[name] for name in CHANNELS if given.get(name) in (1, 2, 3)), USUAL_CHANNELS)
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


def _require_all(cls: type, needed: Iterable[str], given: Container[str]) -> None:
    """Refuse, naming at once all that `cls` has `needed` and is not `given`."""
    missing = [name for name in dict.fromkeys(needed) if name not in given]
    sentences = []
    if settings := [name for name in missing if name not in GRAPH_NAMES]:
        keys = ", ".join(f"MODEL.PARAM.{name}" for name in settings)
        pronoun = "it" if len(settings) == 1 else "them"
        sentences.append(f"{cls.__name__} needs `{'`, `'.join(settings)}`. Give {pronoun} as {keys} in a config file.")
    sentences += [
        f"{cls.__name__} needs an adjacency matrix as `{name}`, and this data has no graph. "
        f"Use a data set that has one, or give MODEL.PARAM.{name} in a config file."
        for name in missing
        if name in GRAPH_NAMES
    ]
    if sentences:
        raise UserError(" ".join(sentences))


def _looked_up(cls: type[nn.Module], holder: str) -> list[str]:
    """The settings that the constructor's source reads from its argument `holder`, by key or as attributes."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(cls.__init__)))
    except (OSError, TypeError, SyntaxError):
        return []
    found = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Subscript | ast.Attribute) and getattr(node.value, "id", None) == holder:
            name = node.attr if isinstance(node, ast.Attribute) else getattr(node.slice, "value", None)
            if isinstance(name, str) and isinstance(node.ctx, ast.Load) and not hasattr(dict, name):
                found.append((node.lineno, name))
    return [name for _, name in sorted(found)]


def _from_config(cls: type[nn.Module], kind: type, holder: str, param: dict[str, Any], offered: dict[str, Any]) -> Any:
    given = offered | param
    if dataclasses.is_dataclass(kind):
        fields = dataclasses.fields(kind)
        require_known(param, [field.name for field in fields])
        needed = (field.name for field in fields if field.default is field.default_factory is dataclasses.MISSING)
        _require_all(cls, needed, given)
        return cls(kind(**{field.name: given[field.name] for field in fields if field.name in given}))
    try:
        return cls(kind(given))
    except (KeyError, AttributeError) as error:
        if isinstance(error, AttributeError) and not isinstance(error.obj, BasicTSModelConfig):
            raise
        lacking = error.name if isinstance(error, AttributeError) else next(iter(error.args), "")
        _require_all(cls, [str(lacking), *_looked_up(cls, holder)], given)
        raise


def _from_keywords(
    cls: type[nn.Module], taken: Mapping[str, inspect.Parameter], param: dict[str, Any], offered: dict[str, Any]
) -> Any:
    rest = next((name for name, one in taken.items() if one.kind is one.VAR_KEYWORD), None)
    if rest is None:
        require_known(param, taken)
    given = {name: value for name, value in offered.items() if name in taken}
    given |= {name: OldConfig.of(value) for name, value in param.items()}  # its dicts may be read by attribute
    named = {name: one for name, one in taken.items() if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)}
    _require_all(cls, (name for name, one in named.items() if one.default is one.empty), given)
    while True:
        try:
            return cls(**given)
        except KeyError as error:  # a class with **kwargs shows what it wants only by looking for it
            wanted = str(next(iter(error.args), ""))
            if rest is None or wanted in given:
                raise
            if wanted not in offered:
                _require_all(cls, [wanted, *_looked_up(cls, rest)], offered | given)
            given[wanted] = offered[wanted]


def build_foreign(
    cls: type[nn.Module],
    param: Mapping[str, Any],
    shape: Shape,
    graph: np.ndarray | None = None,
    features: list[int] | None = None,
) -> nn.Module:
    """An instance of `cls`. What the data fixes is filled in by its usual name, unless `param` has it.

    The other arguments are those of `build_model`.
    """
    taken = dict(list(inspect.signature(cls.__init__).parameters.items())[1:])
    given = with_graphs(param, graph)
    offered: dict[str, Any] = _sizes(shape)
    if _is_older(cls):
        features = features or _features({name: one.default for name, one in taken.items()} | given)
        offered |= dict.fromkeys(CHANNELS, len(features)) | {"output_dim": 1}
        # Graph WaveNet and MTGNN call the horizon `out_dim`; beside a horizon it counts channels.
        offered["out_dim"] = 1 if {*taken, *given} & {*OUTPUT_LEN} else shape.output_len
    config = _config_class(cls, taken, given)
    if graph is not None:
        names = GRAPH_NAMES if config or _takes_any(taken) else GRAPH_NAMES.keys() & taken.keys()
        offered |= {name: graph_argument(graph, GRAPH_NAMES[name]) for name in names if name not in given}
    if config:
        return adapted(_from_config(cls, config, next(iter(taken)), given, offered), features)
    return adapted(_from_keywords(cls, taken, given, offered), features)
