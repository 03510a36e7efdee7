"""Changing how a model is called without changing its state-dict keys, as a wrapping module would."""

from torch import nn


def with_adapter(model: nn.Module, adapter: type[nn.Module]) -> nn.Module:
    """`adapter.forward` now runs first, and reaches the model's own as `super().forward`."""
    kind = type(model)
    model.__class__ = type(kind.__name__, (adapter, kind), {"__module__": kind.__module__})
    return model
