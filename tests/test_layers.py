"""The order of the package's folders, as docs/architecture.md gives it."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
OUTSIDE_THE_ORDER = {"data/graphs.py"}


def imported_folders(node):
    """Imports that are only for the type checker do not count."""
    if isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING":
        return
    if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("sensorcast"):
        yield from (f"{node.module}.{alias.name}".split(".")[1] for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from imported_folders(child)


def test_no_folder_imports_from_one_that_comes_after_it():
    table = re.findall(r"^\| (`\w+/`.*?) \|", (ROOT / "docs" / "architecture.md").read_text("utf-8"), re.MULTILINE)
    layer = {folder: number for number, cell in enumerate(table) for folder in re.findall(r"\w+", cell)}
    folders = {path.parent.name for path in (ROOT / "sensorcast").glob("*/__init__.py")}
    assert folders - set(layer) == {"legacy"}
    upward = [
        (name, imported)
        for folder in layer
        for path in (ROOT / "sensorcast" / folder).rglob("*.py")
        if (name := path.relative_to(ROOT / "sensorcast").as_posix()) not in OUTSIDE_THE_ORDER
        for imported in imported_folders(ast.parse(path.read_bytes()))
        if layer.get(imported, -1) > layer[folder]
    ]
    assert upward == []
