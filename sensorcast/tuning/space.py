"""The keys that a search may vary, and the values that each may take."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from sensorcast.config.loading import parse_changes
from sensorcast.config.schema import RECIPE_KEYS, Config
from sensorcast.errors import UserError
from sensorcast.families import Range, Space
from sensorcast.models.choosing import BATCH_SIZE
from sensorcast.models.registry import USUAL_SPACE, model_name, registry

TUNABLE = (*RECIPE_KEYS, BATCH_SIZE)  # any other key could change which windows are scored, or how
FORMS = "KEY=LOW..HIGH, KEY=LOW..HIGH:log or KEY=[A,B,C]"


def declared_space(config: Config) -> Space:
    """The space that the model of `config` declares, or else its learning rate and weight decay."""
    model = registry().get(model_name(config))
    return model.space if model else USUAL_SPACE


def _number(text: str) -> float:
    return int(text) if text.strip().lstrip("+-").isdigit() else float(text)


def parse_space(assignments: Iterable[str]) -> dict[str, Any]:
    """A space from what `--space` takes."""
    space: dict[str, Any] = {}
    for assignment in assignments:
        key, _, text = assignment.removeprefix("CFG.").partition("=")
        if text.startswith("["):
            space[key] = parse_changes([f"choices={text}"])["choices"]
            continue
        try:
            low, high = map(_number, text.removesuffix(":log").split(".."))
        except ValueError as error:
            raise UserError(f"--space takes {FORMS}, not {assignment!r}.") from error
        space[key] = Range(low, high, log=text.endswith(":log"))
    return space


def _distribution(key: str, values: Any) -> BaseDistribution:
    if not any(key == tunable or key.startswith(f"{tunable}.") for tunable in TUNABLE):
        raise UserError(f"{key} is not a setting of the model or of its training, so it cannot be tuned. Use --set.")
    if isinstance(values, Range):
        if not -math.inf < values.low < values.high < math.inf or (values.log and values.low <= 0):
            raise UserError(f"The range of {key} must rise, and must lie above 0 if it is logarithmic.")
        if isinstance(values.low, int) and isinstance(values.high, int):
            return IntDistribution(values.low, values.high, log=values.log)
        return FloatDistribution(values.low, values.high, log=values.log)
    if isinstance(values, str) or not isinstance(values, Sequence) or not values:
        raise UserError(f"The space of {key} must be a Range or a list of choices, not {values!r}.")
    return CategoricalDistribution(range(len(values)))  # by place, since Optuna takes only plain values


def distributions(space: Space) -> dict[str, BaseDistribution]:
    """`space` as Optuna takes it."""
    if not space:
        raise UserError(f"This model declares nothing to tune. Name keys with --space, as {FORMS}.")
    return {key: _distribution(key, values) for key, values in space.items()}


def changes_for(space: Space, drawn: Mapping[str, Any]) -> dict[str, Any]:
    """The config keys that stand for what Optuna has `drawn` from the distributions of `space`."""
    changes = {}
    for key, value in drawn.items():
        values = space[key]
        changes[key] = value if isinstance(values, Range) else values[value]
    return changes


def first_values(space: Space) -> dict[str, Any]:
    """One point of `space`, to check its keys with."""
    return {key: values.low if isinstance(values, Range) else values[0] for key, values in space.items()}
