"""What the core asks of a model. Everything that it reads from one is listed here.

A model is a `torch.nn.Module` that keeps BasicTS 1.1's contract. `Model(config)` builds it, and `forward` takes
`inputs` and asks for anything else by name. docs/models.md lists those names with their shapes. It returns a scaled
(batch, output_len, series) forecast, or a dict with that as `prediction` and any of these:

    spread            (2, batch, output_len, series): the usual size of an error below and above the forecast
    quantiles         (level, batch, output_len, series), rising, at the model's `levels`
    members           (member, batch, output_len, series): an ensemble
    past_prediction   the past rows' forecasts, as further samples, for the folded runner
    loss              in training, in place of the config's

A model that takes no gradient steps has no trainable parameters, and is `SelfFitting` if it learns anything. It saves
and loads itself through its `state_dict`, which holds only tensors, so opening a run runs no code.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from torch import nn

from sensorcast.data.shape import Shape

if TYPE_CHECKING:
    from sensorcast.data.batches import Batches
    from sensorcast.data.task import Task


@runtime_checkable
class Sized(Protocol):
    """A class that says what it needs to know of the data. Any other has its arguments filled in by their names."""

    @staticmethod
    def sizes(shape: Shape) -> Mapping[str, Any]:
        """The entries of its config that the data fixes. `MODEL.PARAM` gives the rest."""


@runtime_checkable
class SelfFitting(Protocol):
    def fit_statistics(self, task: "Task", batches: "Batches") -> None:
        """Learn what needs no gradient, before any training step, from the training period of `task` alone."""


@dataclass(frozen=True)
class Traits:
    """The attributes that a model may set, with what holds if it does not."""

    gives_quantiles: bool = False  # it returns `spread` or `quantiles`
    levels: Sequence[float] = ()  # of its `quantiles`. They include 0.1, 0.5 and 0.9
    unused_fields: Sequence[str] = ()  # arguments of `forward` that its settings make it ignore
    trains_in_bfloat16: bool = False  # it is faster that way on a CPU that has the type
    exportable: bool = True  # `forward` is made of torch operations alone, so ONNX can hold it
    _required_callbacks: Sequence[type] = ()  # BasicTS's name for the callbacks that must run with it


_TRAIT_NAMES = tuple(field.name for field in fields(Traits))


def traits(model: nn.Module) -> Traits:
    """The traits of `model`."""
    return Traits(**{name: getattr(model, name) for name in _TRAIT_NAMES if hasattr(model, name)})


def gives_quantiles(model: nn.Module) -> bool:
    """Whether `model` says how uncertain its forecast is."""
    return bool(traits(model).gives_quantiles)
