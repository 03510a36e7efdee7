"""Where the configs of BasicTS 0.5 and of the STID release differ from ours."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sensorcast.errors import UserError

OLD_DATASET = "sensorcast.legacy.data"
# Keys that ask for what we do not do, each with the value at which it asks for nothing.
UNSUPPORTED = {
    "MODEL.TARGET_TIME_SERIES": None,
    "TRAIN.CKPT_SAVE_STRATEGY": None,
    "TRAIN.COMPILE_MODEL": False,
    "TRAIN.FINETUNE_STRICT_LOAD": True,
    "TRAIN.STRICT_LOAD": True,
    **{f"{split}.DATA.COLLATE_FN": None for split in ("TRAIN", "VAL", "TEST")},
}


def require_unused(key: str, value: Any) -> None:
    """Refuse a `value` of the unsupported `key` that would have had an effect."""
    if value is not None and value is not UNSUPPORTED[key]:
        raise UserError(f"sensorcast cannot honour {key}={value!r}. Remove it from the config.")


def _lies_in_the_release(path: Path) -> bool:
    """Their configs look alike, but only the STID release has this file."""
    return any((folder / "basicts" / "runners" / "base_runner.py").is_file() for folder in path.resolve().parents)


def with_old_defaults(flat: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """The dotted keys `flat` of the file at `path`. If it is an old config, what it leaves out is as it was then."""
    flat = dict(flat)
    dataset = flat.get("DATASET.TYPE")
    if not any(base.__module__ == OLD_DATASET for base in getattr(dataset, "__mro__", ())):
        return flat
    release = _lies_in_the_release(path)
    if release and dataset.__module__ == OLD_DATASET:
        del flat["DATASET.TYPE"]  # ours splits the data as the release does
    defaults = {
        "DATASET.PARAM.overlap": release,
        "METRICS.FUNCS": {name: name for name in ("MAE", "RMSE", "MAPE", "WAPE", "MSE")},
        "METRICS.TARGET": "MAE" if release else "loss",
    }
    return defaults | flat


class OldConfig(dict[Any, Any]):
    """Settings as old code reads them: `cfg.TRAIN.CL`, `cfg["TRAIN"]["CL"]` or `cfg.get("TRAIN.CL")`."""

    @classmethod
    def of(cls, value: Any) -> Any:
        """`value`, with one of these for each dict in it."""
        return cls({key: cls.of(item) for key, item in value.items()}) if isinstance(value, dict) else value

    def __missing__(self, key: Any) -> Any:
        section, _, rest = str(key).partition(".")
        if not rest or not isinstance(self.get(section), OldConfig):
            raise KeyError(key)
        return self[section][rest]

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value

    def get(self, key: Any, default: Any = None) -> Any:
        try:
            return self[key]
        except KeyError:
            return default

    def has(self, key: str) -> bool:
        return self.get(key) is not None


def old_config(settings: Mapping[str, Any]) -> OldConfig:
    """The dotted keys of a config as the `cfg` of an old runner. What is switched off is absent, as it was then."""
    flat = {key: value for key, value in settings.items() if value is not None and not key.endswith("OWN")}
    flat |= settings["RUNNER_OWN"]
    for section in ("DATASET", "SCALER"):
        flat |= {f"{section}.PARAM.{name}": value for name, value in settings[f"{section}.OWN"].items()}
    flat.setdefault("METRICS.NULL_VAL", math.nan)
    tree = OldConfig()
    for key, value in flat.items():
        *sections, name = key.split(".")
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, OldConfig())
        branch[name] = OldConfig.of(value)
    for section, switch in (("CL", "CL_EPOCHS"), ("LR_SCHEDULER", "TYPE")):
        if switch not in tree.TRAIN[section]:
            del tree.TRAIN[section]
    if "TYPE" not in tree.SCALER:
        del tree["SCALER"]
    return tree
