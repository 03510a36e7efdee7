"""Marks of the code that a config names. They change when it does, but not with a comment or a docstring.

A class or function is marked by its file, and by the files that this imports from the user's tree or `baselines/`.
One that is defined in a config, a script or a notebook is marked by its own code and what that uses, since the rest of
such a file holds settings that may change freely.
"""

import ast
import dis
import hashlib
import sys
from collections.abc import Iterator, Mapping
from functools import lru_cache, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from sensorcast.config.code import as_json, is_data, settings_of
from sensorcast.config.importing import find_users_module, is_installed, running_source, shipped_folder
from sensorcast.errors import UserError

WRAPPERS = {
    partial: "func",
    staticmethod: "__func__",
    classmethod: "__func__",
    MethodType: "__func__",
    property: "fget",
}
SKIPPED_INSTRUCTIONS = ("NOP", "EXTENDED_ARG")


def _hash(content: Any) -> str:
    return hashlib.sha256(repr(content).encode()).hexdigest()[:16]


def _is_inert(node: Any) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _outline(node: Any) -> Any:
    """A syntax tree without docstrings, and without the empty fields in which versions of Python differ."""
    if isinstance(node, list):
        return [_outline(item) for item in node if not _is_inert(item)]
    if not isinstance(node, ast.AST):
        return node
    fields = ((name, _outline(value)) for name, value in ast.iter_fields(node))
    return type(node).__name__, [(name, value) for name, value in fields if value is not None and value != []]


@lru_cache(maxsize=1024)
def _parsed(source: bytes) -> tuple[str, list[ast.Import | ast.ImportFrom]]:
    """A file's mark, and its imports at any depth."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # it can only matter if it is imported, which then says so
        return _hash(source), []
    return _hash(_outline(tree)), [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]


def _source_files(place: Path) -> list[Path]:
    """The file of the module or package at `place`, which is a path without a suffix."""
    return [path for path in (place / "__init__.py", place.parent / f"{place.name}.py") if path.is_file()][:1]


def _places(name: str, folder: Path) -> list[Path]:
    """Where the module `name` may lie, if it is in the user's tree or in `baselines/`. Nothing is imported."""
    package, *inner = name.split(".")
    if package == "sensorcast":
        return [shipped_folder().joinpath(*inner[1:])] if inner[:1] == ["baselines"] else []
    spec = find_users_module(package, folder) or getattr(sys.modules.get(package), "__spec__", None)
    if spec is None or package in ("basicts", "torch") or not (spec.has_location or spec.submodule_search_locations):
        return []
    tops = spec.submodule_search_locations or [Path(str(spec.origin)).with_suffix("")]
    return [Path(top, *inner) for top in tops if not is_installed(top)]


def _imported_files(node: ast.Import | ast.ImportFrom, home: Path, folder: Path) -> Iterator[Path]:
    """The files that the statement `node` imports. It stands in the folder `home`, in code that lies under `folder`."""
    places = []
    if isinstance(node, ast.Import):
        for parts in (alias.name.split(".") for alias in node.names):
            places += [place for count in range(len(parts)) for place in _places(".".join(parts[: count + 1]), folder)]
    else:
        if node.level:
            package = home.joinpath(*[".."] * (node.level - 1)).resolve()
            modules = [package.joinpath(*(node.module or "").split("."))]
        else:
            modules = _places(str(node.module), folder)
        places = [*modules, *(module / alias.name for module in modules for alias in node.names)]
    for place in places:
        yield from _source_files(place)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Those of `code` and of the functions inside it."""
    for instruction in dis.get_instructions(code):
        if isinstance(instruction.argval, CodeType):
            yield from _instructions(instruction.argval)
        elif instruction.opname not in SKIPPED_INSTRUCTIONS:
            yield instruction


class CodeMarks:
    """The marks of all the code that `value` holds, at any depth of lists and dicts."""

    def __init__(self, value: Any) -> None:
        self.marks: list[Any] = []
        self.files: dict[Path, str] = {}
        self._seen: dict[int, Any] = {}
        self._visit(value, named=True)

    def require_running(self) -> None:
        """Refuse if this process runs an older version of any of the files, whose results would get the wrong mark."""
        names = {path.name for path in self.files}
        for module in [module for module in sys.modules.values() if type(module) is ModuleType]:
            path = Path(vars(module).get("__file__") or "")
            mark = self.files.get(path.resolve()) if path.name in names else None
            if mark and _parsed(running_source(module))[0] != mark:
                raise UserError(
                    f"{path} has changed since Python imported it. Load the config again, or else restart Python."
                )

    def _visit(self, item: Any, named: bool = False) -> None:
        """`named` is for what the config itself names, whose file counts even if it is an installed one."""
        if is_data(item) or id(item) in self._seen:
            return
        self._seen[id(item)] = item  # held, so that no other object takes its id
        inner: list[Any] = []
        if isinstance(item, Mapping | list | tuple):
            inner = list(item.values() if isinstance(item, Mapping) else item)
        elif isinstance(item, ModuleType):
            if item.__name__ != "__main__" and self._is_users(item):
                self._add_file(Path(str(item.__file__)), Path(str(item.__file__)).parent)
        elif isinstance(item, type | FunctionType):
            self._add_definition(item, named)
        else:
            inner = [type(item), *(getattr(item, name) for kind, name in WRAPPERS.items() if isinstance(item, kind))]
            inner += [item.args, item.keywords] if isinstance(item, partial) else settings_of(item).values()
        for one in inner:
            self._visit(one, named)

    @staticmethod
    def _is_users(module: ModuleType) -> bool:
        file = vars(module).get("__file__") or ""
        if module.__name__.startswith("sensorcast.baselines."):
            return bool(file)
        return file.endswith(".py") and not is_installed(file) and not module.__name__.startswith("sensorcast")

    def _add_definition(self, item: type | FunctionType, named: bool) -> None:
        module = sys.modules.get(item.__module__) or ModuleType("__main__")
        package = module.__name__.partition(".")[0]
        path = Path(vars(module).get("__file__") or "")
        inner: list[Any] = list(item.__bases__) if isinstance(item, type) else [getattr(item, "__wrapped__", None)]
        if package == "__main__" or "CFG" in vars(module):
            self._add_own_code(item, path.parent)
        elif path.suffix == ".py" and package not in ("torch", "basicts", *sys.stdlib_module_names):
            if named or self._is_users(module):
                self._add_file(path, path.parent, follow=package != "sensorcast" or self._is_users(module))
            if self._is_users(module):
                if "<" in item.__qualname__:  # a lambda, or made inside a function: its file does not tell it apart
                    self._add_own_code(item, path.parent)
                if path.stem != "__init__":  # what it imported by other means than a statement
                    inner += [one for one in vars(module).values() if isinstance(one, type | ModuleType | FunctionType)]
        for one in inner:
            self._visit(one)

    def _add_file(self, path: Path, folder: Path, follow: bool = True) -> None:
        path = path.resolve()
        if path not in self.files and path.is_file():
            self.files[path], imports = _parsed(path.read_bytes())
            self.marks.append(self.files[path])
            for node in imports if follow else ():
                for imported in _imported_files(node, path.parent, folder):
                    self._add_file(imported, folder)

    def _add_own_code(self, item: type | FunctionType, folder: Path) -> None:
        if isinstance(item, type):
            members = vars(item).items()
            used = {name: x for name, x in members if not name.startswith("__") or isinstance(x, FunctionType)}
        else:
            instructions = list(_instructions(item.__code__))
            self.marks.append(_hash([(one.opname, as_json(one.argval)) for one in instructions]))
            names = [one.argval for one in instructions if one.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
            used = {name: item.__globals__[name] for name in names if name in item.__globals__}
            used |= {"defaults": item.__defaults__, "keyword defaults": item.__kwdefaults__}
            used |= dict(zip(item.__code__.co_freevars, map(_held, item.__closure__ or ()), strict=True))
            for node in _import_statements(instructions):
                for imported in _imported_files(node, folder, folder):
                    self._add_file(imported, folder)
        for name, value in used.items():
            self.marks.append([name, _plain(value)])
            self._visit(value)


def _held(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return None


def _plain(value: Any) -> Any:
    """The numbers and text in `value`, and the names of the code in it."""
    if is_data(value):
        return as_json(value)
    if isinstance(value, ModuleType | type | FunctionType):
        return value.__name__.rpartition(".")[2]
    if isinstance(value, list | tuple):
        value = dict(enumerate(value))
    items = value if isinstance(value, Mapping) else getattr(value, "keywords", None) or settings_of(value)
    return {str(name): as_json(item) for name, item in items.items() if is_data(item)}


def _import_statements(instructions: list[dis.Instruction]) -> Iterator[ast.Import | ast.ImportFrom]:
    """Each is compiled to its level, its names, and then the import itself."""
    for level, names, module in zip(instructions, instructions[1:], instructions[2:], strict=False):
        if module.opname == "IMPORT_NAME" and names.argval is None:
            yield ast.Import([ast.alias(module.argval)])
        elif module.opname == "IMPORT_NAME":
            yield ast.ImportFrom(module.argval, [ast.alias(name) for name in names.argval], level.argval)
