"""Noticing that a user's code has changed, including the helpers that it calls."""

import hashlib
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from sensorcast.config.code import is_ours, resolve

INSTALLED = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")), site.getusersitepackages())
PLAIN = bool | int | float | str
WRAPPERS = (partial, "func"), (staticmethod, "__func__"), (classmethod, "__func__"), (property, "fget")


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _inside(item: Any) -> tuple[Any, list[Any]]:
    """What a class or function with no file of its own consists of, and what it refers to."""
    if isinstance(item, type):
        members = {name: value for name, value in vars(item).items() if name not in ("__doc__", "__firstlineno__")}
        return [value for value in members.values() if isinstance(value, PLAIN)], [*item.__bases__, *members.values()]
    codes = list(_nested(item.__code__))
    used = [item.__globals__[name] for code in codes for name in code.co_names if name in item.__globals__]
    used += [*(item.__defaults__ or ()), *(cell.cell_contents for cell in item.__closure__ or ())]
    values = [*used, *(constant for code in codes for constant in code.co_consts)]
    return [[(code.co_code, code.co_names) for code in codes], [x for x in values if isinstance(x, PLAIN)]], used


def code_marks(settings: Mapping[str, Any]) -> list[str]:
    """Hashes of the user's code that `settings` reach: whole files, or the bytecode of a script's or a notebook's."""
    waiting = [resolve(value) for value in _code(settings)]
    marks, seen = set(), dict[int, Any]()
    while waiting:
        item = waiting.pop()
        if id(item) in seen:
            continue
        seen[id(item)] = item
        if not isinstance(item, type | FunctionType | ModuleType):
            waiting += [type(item), *(getattr(item, name) for kind, name in WRAPPERS if isinstance(item, kind))]
            continue
        module = item if isinstance(item, ModuleType) else sys.modules.get(item.__module__)
        name, file = getattr(module, "__name__", "__main__"), getattr(module, "__file__", None)
        if name == "__main__" and not isinstance(item, ModuleType):
            content, reached = _inside(item)
            marks.add(hashlib.sha256(repr(content).encode()).hexdigest())
            waiting += reached
        elif file and not is_ours(name) and not file.startswith(INSTALLED) and Path(file).is_file():
            marks.add(hashlib.sha256(Path(file).read_bytes()).hexdigest())
            waiting += vars(module).values()
    return sorted(marks)


def _code(settings: Mapping[str, Any]) -> Iterator[Any]:
    """The values that may be code. Text is code only under the keys that take a class or function by name."""
    for key, value in settings.items():
        named = key.endswith(("ARCH", "RUNNER", "LOSS", "TYPE", "FUNCS"))
        items = value.values() if isinstance(value, Mapping) else value if isinstance(value, list) else [value]
        yield from (item for item in items if named or not isinstance(item, str))
