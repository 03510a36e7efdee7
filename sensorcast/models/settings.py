"""Turning a model's `MODEL.PARAM` into a typed record, with plain errors."""

import dataclasses
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, TypeVar

from sensorcast.errors import UserError, unknown

T = TypeVar("T")
_KINDS: dict[Any, tuple[Any, str]] = {
    int: (Integral, "a whole number of 1 or more"),
    float: (Real, "a number of 0 or more"),
    bool: (Integral, "True or False"),
    str: (str, "text"),
}


def read_settings(kind: type[T], config: Mapping[str, Any]) -> T:
    """Build the dataclass `kind` from `config`. Whole numbers must be positive unless their default is 0."""
    fields = {field.name: field for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    for name, value in config.items():
        if name not in fields:
            raise unknown("key", f"MODEL.PARAM.{name}", (f"MODEL.PARAM.{known}" for known in fields))
        field = fields[name]
        if field.type in _KINDS:
            allowed, words = _KINDS[field.type]
            least = 1 if field.type is int and field.default != 0 else 0
            if not isinstance(value, allowed) or (allowed is not str and value < least):
                raise UserError(f"MODEL.PARAM.{name} must be {words}, not {value!r}.")
    for name, field in fields.items():
        if name not in config and field.default is field.default_factory is dataclasses.MISSING:
            raise UserError(f"MODEL.PARAM.{name} is required.")
    if not 0 <= config.get("dropout", 0) < 1:
        raise UserError(f"MODEL.PARAM.dropout must be below 1, not {config['dropout']!r}.")
    return kind(**config)
