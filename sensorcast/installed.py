"""Making sure that `import basicts` will give BasicTS 1.1. Nothing heavy is imported to find out."""

import importlib.util
import sys
from importlib.machinery import PathFinder
from pathlib import Path

from sensorcast.errors import UserError

INSTALL = "pip install --no-deps basicts==1.1.0"


def _is_recent(folder: Path) -> bool:
    return (folder / "runners" / "basicts_runner.py").is_file()


def prefer_installed_basicts() -> None:
    """A checkout of BasicTS 0.5 or of STID has an old `basicts` folder, which must not hide the installed one."""
    for entry in list(sys.path):
        spec = PathFinder.find_spec("basicts", [entry])
        if spec and spec.origin and not _is_recent(Path(spec.origin).parent) and "site-packages" not in spec.origin:
            sys.path.remove(entry)
            sys.path.append(entry)


def require_basicts() -> None:
    """Refuse, with the line that installs it, if BasicTS is missing or too old."""
    if sys.modules.get("basicts") is None:
        prefer_installed_basicts()
    spec = importlib.util.find_spec("basicts")
    if spec is None or spec.origin is None:
        raise UserError(f"This needs BasicTS 1.1.0, which is not installed. Run `{INSTALL}`.")
    if not _is_recent(Path(spec.origin).parent):
        raise UserError(f"This needs BasicTS 1.1.0, and {Path(spec.origin).parent} is older. Run `{INSTALL}`.")
