"""What `import basicts` gives inside code that was written for BasicTS 0.5. Everywhere else it gives BasicTS 1.1."""

import ast
import importlib
from contextlib import suppress
from types import ModuleType
from typing import Any

from sensorcast.errors import UserError

# Our stand-in for each of the old packages, and for the modules inside it.
STAND_INS = {
    "data": "sensorcast.legacy.data",
    "losses": "sensorcast.legacy.metrics",
    "metrics": "sensorcast.legacy.metrics",
    "runners": "sensorcast.legacy.runners",
    "scaler": "sensorcast.legacy.scalers",
    "utils": "sensorcast.legacy.utils",
}
# BasicTS 1.1 has none of these, so a file that imports one from `basicts` is an old one.
OLD_NAMES = {
    *("TimeSeriesForecastingDataset", "BaseDataset", "BaseScaler", "losses"),
    *("SimpleTimeSeriesForecastingRunner", "BaseTimeSeriesForecastingRunner", "BaseEpochRunner", "NoBPRunner"),
    *("get_regular_settings", "load_dataset_desc", "load_dataset_data", "data_transformation_4_xformer"),
}


def is_old(tree: ast.Module) -> bool:
    """Whether the parsed file `tree` was written for BasicTS 0.5."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and not node.level:
            package, *inner = str(node.module).split(".")
            if package == "basicts" and OLD_NAMES & {*inner, *(alias.name for alias in node.names)}:
                return True
    return False


class OldModule(ModuleType):
    """`basicts`, or a module in it. A name is our stand-in's if we have one, and otherwise BasicTS 1.1's."""

    def __getattr__(self, name: str) -> Any:
        inner = self.__name__.split(".")[1:]
        if not inner and name in STAND_INS:
            return OldModule(f"basicts.{name}")
        if inner and inner[0] in STAND_INS:
            stand_in = importlib.import_module(STAND_INS[inner[0]])
            if name == "__all__" or name in stand_in.__all__:
                return getattr(stand_in, name)
        if name.startswith("__"):
            raise AttributeError(name)
        with suppress(ImportError, AttributeError):
            return getattr(importlib.__import__(self.__name__, fromlist=[name]), name)
        raise UserError(
            f"sensorcast has no stand-in for {self.__name__}.{name}. "
            "Copy it from BasicTS 0.5 into a file beside the config, and import it from there."
        )
