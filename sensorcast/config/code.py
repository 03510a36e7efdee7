"""Classes and functions in configs: finding them by name, and naming them in JSON."""

import hashlib
import importlib
import inspect
import math
import sys
from collections.abc import Mapping
from datetime import date
from enum import Enum
from functools import partial
from pathlib import Path
from types import CodeType, EllipsisType
from typing import Any

import numpy as np
import torch

from sensorcast.config.importing import LIBRARIES, import_file
from sensorcast.errors import UserError

SCALARS = (bool, int, float, str, Path, date, np.generic, Enum, EllipsisType, torch.dtype, torch.device, type(None))


def resolve(name: Any) -> Any:
    """The object behind `module:Name` or `path.py:Name`. Anything else is returned as it is."""
    if not isinstance(name, str) or ":" not in name:
        return name
    place, _, attribute = name.rpartition(":")
    try:
        return getattr(import_file(Path(place)) if place.endswith(".py") else importlib.import_module(place), attribute)
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"Cannot load {name}: {type(error).__name__}: {error}") from error


def is_ours(name: str) -> bool:
    """Whether `name` lies in an installed library that we depend on, so that resolving it runs no user's code."""
    place = name.rpartition(":")[0] or name
    return place.split(".")[0] in LIBRARIES and all(map(str.isidentifier, place.split("."))) and place[-3:] != ".py"


def words_in(kind: Any) -> set[str]:
    """The attribute names and the parts of dotted strings in the methods that a user wrote for the class `kind`."""
    own = [base for base in getattr(kind, "__mro__", ()) if not is_ours(base.__module__)]
    waiting = [getattr(inspect.unwrap(member), "__code__", None) for base in own for member in vars(base).values()]
    words: set[str] = set()
    while waiting:
        item = waiting.pop()
        if isinstance(item, CodeType):
            waiting += [*item.co_names, *item.co_consts]
        elif isinstance(item, str):
            words.update(item.split("."))
    return words


def is_data(value: Any) -> bool:
    """Whether `value` is numbers and text alone, in any nesting."""
    if isinstance(value, Mapping):
        return all(map(is_data, value.values()))
    if isinstance(value, list | tuple | set | frozenset):
        return all(map(is_data, value))
    return isinstance(value, (*SCALARS, range, torch.Tensor, np.ndarray))


def settings_of(instance: Any) -> dict[str, Any]:
    """The attributes of `instance`, such as a callback or a loss, that hold data or are named like its arguments."""
    if not hasattr(instance, "__dict__"):
        return {}
    arguments = inspect.signature(type(instance).__init__).parameters
    attributes = dict(vars(instance))
    if isinstance(instance, torch.nn.Module):
        for name in vars(torch.nn.Module()):
            attributes.pop(name, None)
        attributes |= instance.named_children()
        arguments = {**arguments, **dict(instance.named_children())}  # type: ignore[assignment]
    return {name: value for name, value in attributes.items() if name in arguments or is_data(value)}


def as_json(value: Any, placeless: bool = False) -> Any:
    """`value` as JSON, with a hash for each array. A user's code is named with its file, unless `placeless`."""
    again = partial(as_json, placeless=placeless)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if value is None or isinstance(value, bool | int | float):
        return value
    if isinstance(value, SCALARS):
        return str(value)
    if isinstance(value, set | frozenset):
        return sorted(map(again, value), key=str)
    if isinstance(value, Mapping):
        return {str(key): again(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [again(item) for item in value]
    if isinstance(value, torch.Tensor | np.ndarray):
        array = value.detach().cpu().to_dense().double().numpy() if isinstance(value, torch.Tensor) else value
        return f"array {array.shape} {hashlib.sha256(array.tobytes()).hexdigest()[:16]}"
    if isinstance(value, partial):
        return {"function": again(value.func), "args": again(value.args), "keywords": again(value.keywords)}
    if not (inspect.isclass(value) or inspect.isroutine(value)):
        settings = again(settings_of(value)) if hasattr(value, "__dict__") else repr(value)
        found = {"class": again(type(value)), "settings": settings}
        return found | {"state": again(value.state_dict())} if isinstance(value, torch.nn.Module) else found
    name = f"{value.__module__}:{value.__qualname__}"
    file = getattr(sys.modules.get(value.__module__), "__file__", None)
    if is_ours(name):
        return name
    if placeless:
        return value.__qualname__
    return f"{file}:{value.__qualname__}" if file else name
