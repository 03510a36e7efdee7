"""Changing how a model is called without changing its state-dict keys, as a plain wrapping module would."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from torch import Tensor, nn

from sensorcast.models.protocol import Traits


def with_adapter(model: nn.Module, adapter: type[nn.Module]) -> nn.Module:
    """`model`, changed so that `adapter.forward` runs first, and reaches the model's own as `super().forward`."""
    kind = type(model)
    model.__class__ = type(kind.__name__, (adapter, kind), {"__module__": kind.__module__})
    return model


def without_adapter(model: nn.Module) -> nn.Module:
    """Undo `with_adapter` on `model`."""
    model.__class__ = type(model).__bases__[1]
    return model


class Rerouted(nn.Module):
    """A model that is called through a function of the batch, such as a runner's hook. Make one with `rerouted`."""

    exportable = False

    def __init__(self, inner: nn.Module, call: Callable[[dict[str, Any]], Any]) -> None:
        super().__init__()
        self.inner = inner
        self.call = call
        for name in ("gives_quantiles", "levels"):
            setattr(self, name, getattr(inner, name, getattr(Traits, name)))

    def state_dict(self, *args: Any, **options: Any) -> Any:
        return self.inner.state_dict(*args, **options)

    def load_state_dict(self, *args: Any, **options: Any) -> Any:
        return self.inner.load_state_dict(*args, **options)


def rerouted(model: nn.Module, call: Callable[[dict[str, Any]], Any], fields: Iterable[str]) -> nn.Module:
    """A model with the weights of `model`, which asks for `fields` and hands them to `call`."""

    def forward(self: Rerouted, inputs: Tensor, **batch: Any) -> Any:
        return self.call({"inputs": inputs, **batch})

    names = dict.fromkeys(["self", "inputs", *fields])
    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    forward.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return type(type(model).__name__, (Rerouted,), {"forward": forward})(model, call)
