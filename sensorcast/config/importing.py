"""Importing a user's Python files: as they are on disk now, beside their own neighbours, and for either BasicTS."""

import ast
import builtins
import hashlib
import importlib
import importlib.util
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from sensorcast.legacy.imports import OldModule, is_old

LIBRARIES = ("sensorcast", "basicts", "torch")


class Importer(NamedTuple):
    """The user's code on whose behalf something is imported."""

    folder: Path  # of the file that the user named
    old: bool  # it was written for BasicTS 0.5, and so is all of the user's code that it imports


_importer: ContextVar[Importer | None] = ContextVar("importer", default=None)
_imported: dict[str, Importer] = {}  # the user's modules, by name
_sources: WeakKeyDictionary[ModuleType, tuple[ModuleSpec | None, bytes]] = WeakKeyDictionary()


def shipped_folder() -> Path:
    """The folder `baselines/`."""
    return Path(importlib.import_module("sensorcast.baselines").__path__[0]).resolve()


def is_installed(path: str | Path) -> bool:
    """Whether `path` belongs to Python or to an installed package, rather than to the user's tree."""
    path = Path(path)
    return bool({"site-packages", "dist-packages"} & {*path.parts}) or path.is_relative_to(sysconfig.get_path("stdlib"))


def running_source(module: ModuleType) -> bytes:
    """The source that `module` was run from. For one that we did not import, it is the source when we first looked."""
    if module not in _sources or _sources[module][0] is not module.__spec__:  # a reload makes a new spec
        _sources[module] = module.__spec__, Path(str(module.__file__)).read_bytes()
    return _sources[module][1]


def find_users_module(name: str, folder: Path) -> ModuleSpec | None:
    """The user's top-level module `name`. One in `folder` comes before their others, but not before a library."""
    if name in LIBRARIES or name in sys.builtin_module_names:
        return None
    usual = PathFinder.find_spec(name)
    if usual and any(map(is_installed, usual.submodule_search_locations or [str(usual.origin)])):
        return None
    near = PathFinder.find_spec(name, [str(folder)])
    return near if near and (near.origin or usual is None) else usual


@contextmanager
def _importing_for(importer: Importer) -> Iterator[None]:
    token = _importer.set(importer)
    try:
        yield
    finally:
        _importer.reset(token)


def _import_statement(
    importer: Importer, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> ModuleType:
    """What `import` does in the user's code, also inside a function that is called later."""
    if importer.old and not level and name.partition(".")[0] == "basicts":
        return OldModule(name if fromlist else "basicts")
    with _importing_for(importer):
        return builtins.__import__(name, globals, locals, fromlist, level)


class _Loader(SourceFileLoader):
    """Compiles from source each time: cached bytecode misses an edit made within the same second."""

    def __init__(self, name: str, path: str, importer: Importer) -> None:
        super().__init__(name, path)
        self.importer = importer

    def exec_module(self, module: ModuleType) -> None:
        tree = ast.parse(running_source(module), self.path)
        importer = self.importer._replace(old=self.importer.old or is_old(tree))
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": partial(_import_statement, importer)}
        _imported[self.name] = importer
        with _importing_for(importer):
            exec(compile(tree, self.path, "exec", dont_inherit=True), vars(module))


class _Finder(MetaPathFinder):
    """Takes the user's modules that the user's code imports, and leaves all else to Python."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        package = name.partition(".")[0]
        importer = _importer.get() or _imported.get(name) or _imported.get(package)
        if importer is None or package in LIBRARIES:
            return None
        spec = find_users_module(name, importer.folder) if path is None else PathFinder.find_spec(name, path)
        if spec is None or not isinstance(spec.loader, SourceFileLoader) or is_installed(str(spec.origin)):
            return None
        spec.loader = _Loader(name, str(spec.origin), importer)
        return spec


def _package_for(folder: Path) -> str:
    """Make `folder` a package, so that its files can import each other either way. Returns its name."""
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder())
    if folder.parent == shipped_folder():
        return f"sensorcast.baselines.{folder.name}"
    package = f"user_{hashlib.sha256(bytes(folder)).hexdigest()[:8]}"
    if package not in sys.modules:
        spec = ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [str(folder)]
        sys.modules[package] = importlib.util.module_from_spec(spec)
        _imported[package] = Importer(folder, old=False)
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    return package


def _is_outdated(name: str, folder: Path) -> bool:
    """Whether the module `name` has been edited, or is another folder's namesake of one in `folder`."""
    module = sys.modules.get(name)
    if module is None or getattr(module, "__file__", None) is None:
        return False
    path = Path(str(module.__file__))
    near = PathFinder.find_spec(name, [str(folder)]) if "." not in name else None
    if near and near.origin and Path(near.origin) != path:
        return True
    return path.is_file() and path.read_bytes() != running_source(module)


def _top_folder(path: Path) -> Path:
    """The highest folder that a relative import in the file at `path` reaches, as `from ..arch import Net` does."""
    nodes = ast.walk(ast.parse(path.read_bytes(), str(path)))
    level = max((node.level for node in nodes if isinstance(node, ast.ImportFrom)), default=1)
    return path.parents[min(max(level, 1), len(path.parents)) - 1]


def import_file(path: Path) -> ModuleType:
    """Run the Python file at `path` as a member of its folder."""
    path = path.resolve()
    importlib.invalidate_caches()
    if any(_is_outdated(name, path.parent) for name in _imported):
        for name in _imported:  # the others may hold objects of the outdated one
            sys.modules.pop(name, None)
    _package_for(path.parent)
    top = _top_folder(path)
    name = ".".join([_package_for(top), *path.parent.relative_to(top).parts, path.stem.replace(".", "_")])
    loader = _Loader(name, str(path), Importer(path.parent, old=False))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader, submodule_search_locations=None)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    if path.stem == "__init__":  # the loader takes it for a package of its own
        spec.submodule_search_locations = None
        module.__package__ = name.rpartition(".")[0]
    sys.modules[name] = module
    loader.exec_module(module)
    return module


class UserModules:
    """Pickle one of these ahead of a user's classes, and another process can import them as this one did."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (dict(_imported),)


def _restore(imported: dict[str, Importer]) -> None:
    for name, importer in imported.items():
        _package_for(importer.folder)
        _imported.setdefault(name, importer)
