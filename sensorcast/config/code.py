"""Classes and functions in configs: finding them by name, and naming them in JSON."""

import hashlib
import importlib
import importlib.machinery
import importlib.util
import inspect
import math
import sys
from collections.abc import Mapping
from datetime import date
from functools import partial
from pathlib import Path
from types import EllipsisType, ModuleType
from typing import Any

import numpy as np
import torch

from sensorcast.errors import UserError

LIBRARIES = ("sensorcast", "basicts", "torch")


def shipped_folder() -> Path:
    return Path(importlib.import_module("sensorcast.baselines").__path__[0]).resolve()


def import_file(path: Path) -> ModuleType:
    """Run a user's Python file as a member of its folder, so that it can import its neighbours either way."""
    path = path.resolve()
    if path.parent.parent == shipped_folder():
        package = f"sensorcast.baselines.{path.parent.name}"
    else:
        package = f"user_{hashlib.sha256(bytes(path.parent)).hexdigest()[:8]}"
        holder = importlib.machinery.ModuleSpec(package, None, is_package=True)
        holder.submodule_search_locations = [str(path.parent)]
        sys.modules.setdefault(package, importlib.util.module_from_spec(holder))
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
    module = ModuleType(f"{package}.{path.stem}")
    module.__file__, module.__package__ = str(path), package
    sys.modules[module.__name__] = module
    # Compiled from source each time: cached bytecode misses an edit made within the same second.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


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
    """Whether a name lies in an installed library that we depend on, so that resolving it runs no user's code."""
    place = name.rpartition(":")[0] or name
    return place.split(".")[0] in LIBRARIES and all(map(str.isidentifier, place.split("."))) and place[-3:] != ".py"


def _constants(function: Any) -> dict[str, Any]:
    outer, parameters = inspect.getclosurevars(function), inspect.signature(function).parameters
    seen = {**outer.globals, **outer.nonlocals, **{name: one.default for name, one in parameters.items()}}
    return {name: x for name, x in sorted(seen.items()) if isinstance(x, int | float | str | torch.Tensor | np.ndarray)}


def as_json(value: Any, versions: bool = False) -> Any:
    """`value` as JSON. With `versions`, a user's code carries a hash of its source."""
    again = partial(as_json, versions=versions)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if value is None or isinstance(value, bool | int | float):
        return value
    if isinstance(value, str | Path):
        return again(resolve(value)) if versions and ".py:" in str(value) else str(value)
    if isinstance(value, date | EllipsisType):
        return str(value)
    if isinstance(value, set | frozenset):
        return sorted(map(again, value), key=str)
    if isinstance(value, Mapping):
        return {str(key): again(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [again(item) for item in value]
    if isinstance(value, torch.Tensor | np.ndarray):
        array = value.detach().cpu().double().numpy() if isinstance(value, torch.Tensor) else value
        return f"array {array.shape} {hashlib.sha256(array.tobytes()).hexdigest()[:16]}"
    if isinstance(value, partial):
        return {"function": again(value.func), "args": again(value.args), "keywords": again(value.keywords)}
    if not (inspect.isclass(value) or inspect.isroutine(value)):
        # An instance, such as a callback: its class, and those of its attributes that the constructor set by name.
        names = inspect.signature(type(value).__init__).parameters if hasattr(value, "__dict__") else None
        settings = repr(value) if names is None else {k: again(v) for k, v in vars(value).items() if k in names}
        found = {"class": again(type(value)), "settings": settings}
        return found | {"state": again(value.state_dict())} if isinstance(value, torch.nn.Module) else found
    name = f"{value.__module__}:{value.__qualname__}"
    file = getattr(sys.modules.get(value.__module__), "__file__", None)
    if is_ours(name) or file is None:
        return name
    if not versions:
        return f"{file}:{value.__qualname__}"
    try:
        source = inspect.getsource(value)
    except (OSError, TypeError):
        source = ""
    if inspect.isfunction(value):  # a loss often takes its weight from a closure, a default or a constant in its file
        source += str(again(_constants(value)) or "")
    return f"{value.__qualname__} {hashlib.sha256(source.encode()).hexdigest()[:16]}"


describe = as_json
