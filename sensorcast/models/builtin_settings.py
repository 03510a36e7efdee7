"""Which of BasicTS 1.1.0's forecasters can be trained, and settings for each that suit the data.

BasicTS's defaults assume long inputs and a GPU. These fit any length, at widths that two CPU cores can train.
"""

import dataclasses
import math
from collections.abc import Callable, Collection, Mapping
from importlib import import_module
from typing import Any

from sensorcast.data.shape import Shape
from sensorcast.errors import UserError, unknown

Settings = dict[str, Any]
PREFIX = "basicts."
BROKEN = {
    "Koopa": "the hook that sets its frequency mask is misnamed, so the mask is never set",
    "SOFTS": "its encoder calls a layer with an argument that the layer lacks",
    "Timer": "its attention mask does not fit a batch of several series",
}


def _divisor(number: int, most: int) -> int:
    return max(size for size in range(1, max(most, 1) + 1) if number % size == 0)


def _patch(shape: Shape) -> int:
    return max(1, min(16, shape.input_len // 2))


def _attention(width: int, **more: Any) -> Settings:
    return {"hidden_size": width, "intermediate_size": 2 * width, "n_heads": 4, **more}


def _calendar(shape: Shape) -> Settings:
    return {"use_timestamps": True, "timestamp_sizes": [shape.slots, shape.days]}


def _encoder_decoder(shape: Shape) -> Settings:
    return _attention(64, label_len=max(1, shape.input_len // 2), **_calendar(shape))


def _scales(shape: Shape) -> Settings:
    """Each scale divides the length of the last exactly, and the coarsest keeps a few steps."""
    window = next((size for size in range(2, shape.input_len + 1) if shape.input_len % size == 0), 1)
    exact = [layers for layers in (2, 3) if shape.input_len % window**layers == 0]
    layers = max((layers for layers in exact if shape.input_len >= 3 * window**layers), default=1)
    return {"hidden_size": 16, "down_sampling_window": window, "down_sampling_layers": layers}


def _period(shape: Shape) -> int:
    """SparseTSF's period must divide both lengths. It is the season if two fit in the input, and else a few steps."""
    common = math.gcd(shape.input_len, shape.output_len)
    fits = common % shape.season == 0 and shape.input_len >= 2 * shape.season
    return shape.season if fits else _divisor(common, min(4, shape.input_len // 4))


def _peaks(shape: Shape) -> int:
    return max(1, min(3, (shape.input_len + shape.output_len) // 4))


def _stid(shape: Shape) -> Settings:
    identities = {"if_spatial": True, "if_time_in_day": True, "if_day_in_week": True}
    return {"num_layers": 3, **identities, "num_time_in_day": shape.slots, "num_day_in_week": shape.days}


CHOICES: dict[str, Callable[[Shape], Settings]] = {
    "Autoformer": _encoder_decoder,
    "Crossformer": lambda shape: _attention(32, patch_len=_patch(shape)),
    "DLinear": lambda shape: {},
    "DUET": lambda shape: _attention(64, num_layers=1),
    "FITS": lambda shape: {
        "cut_freq": max(1, min(shape.input_len // 2, (shape.input_len // shape.season + 1) * 6 + 10))
    },
    "FiLM": lambda shape: {"hidden_size": [32]},
    "FreTS": lambda shape: {"embed_size": 16, "hidden_size": 128},
    "HI": lambda shape: {},
    "Informer": _encoder_decoder,
    "Leddam": lambda shape: _attention(64, period=16),
    "LightTS": lambda shape: {"hidden_size": 128, "chunk_size": _divisor(shape.input_len, math.isqrt(shape.input_len))},
    "MTSMixer": lambda shape: {"temporal_hidden_size": 128},
    "NLinear": lambda shape: {},
    "NonstationaryTransformer": lambda shape: _encoder_decoder(shape) | {"proj_hidden_size": 64},
    "PatchTST": lambda shape: _attention(
        64, num_layers=2, patch_len=_patch(shape), patch_stride=max(1, _patch(shape) // 2)
    ),
    "STID": _stid,
    "SegRNN": lambda shape: {"hidden_size": 64, "seg_len": _patch(shape)},
    "SparseTSF": lambda shape: {"period_len": _period(shape)},
    # Its layers are as wide as the input's length times this factor.
    "StemGNN": lambda shape: {"hidden_size": max(1, min(5, 60 // shape.input_len))},
    "TiDE": lambda shape: {"hidden_size": 64, "intermediate_size": 64, "num_timestamps": 2},
    "TimeKAN": _scales,
    "TimeMixer": lambda shape: _scales(shape) | {"intermediate_size": 32, "num_layers": 2},
    # TimeXer drops the latest steps of an input that its patches do not divide.
    "TimeXer": lambda shape: _attention(64, patch_len=_divisor(shape.input_len, _patch(shape))),
    "TimesNet": lambda shape: {"hidden_size": 32, "intermediate_size": 32, "top_k": _peaks(shape), **_calendar(shape)},
    "iTransformer": lambda shape: _attention(128, num_layers=2),
}
NAMES = (*CHOICES, *BROKEN)


def builtin_name(arch: Any) -> str | None:
    """The model's name if `arch` is `basicts.Name`, or the class of one of BasicTS's forecasters."""
    if isinstance(arch, str):
        return arch.removeprefix(PREFIX) if arch.startswith(PREFIX) and ":" not in arch else None
    if not isinstance(arch, type) or not arch.__module__.startswith("basicts.models."):
        return None
    name = arch.__name__.removesuffix("ForForecasting")
    return name if name in NAMES else None


def classes(name: str) -> tuple[Any, Any]:
    """A model's forecasting class and its config class."""
    if name in BROKEN:
        raise UserError(f"{name} is broken in BasicTS 1.1.0: {BROKEN[name]}. Choose another model.")
    if name not in CHOICES:
        raise unknown("BasicTS model", name, CHOICES)
    module = import_module(f"basicts.models.{name}")
    return getattr(module, f"{name}ForForecasting", None) or getattr(module, name), getattr(module, f"{name}Config")


def require_known(param: Mapping[str, Any], names: Collection[str]) -> None:
    """Refuse an entry of `param` that is not among `names`."""
    for key in sorted(param.keys() - set(names)):
        raise unknown("key", f"MODEL.PARAM.{key}", (f"MODEL.PARAM.{name}" for name in names))


def builtin_settings(name: str, param: Mapping[str, Any], shape: Shape) -> Settings:
    """What the model's config is given. Every other field keeps BasicTS's default."""
    fields = [field.name for field in dataclasses.fields(classes(name)[1])]
    lengths = f"{shape.input_len} steps in and {shape.output_len} out"
    if name == "TiDE" and shape.input_len != shape.output_len:
        raise UserError(f"TiDE in BasicTS 1.1.0 fails unless both lengths are equal, and this has {lengths}.")
    if name == "TimeKAN" and shape.input_len % 2:
        raise UserError(f"TimeKAN in BasicTS 1.1.0 needs an even input length, and this has {lengths}.")
    if name == "HI" and shape.input_len < shape.output_len:
        raise UserError(f"BasicTS's HI needs an input as long as its output, and this has {lengths}. Use HI.")
    require_known(param, fields)
    given = {key: value for key, value in param.items() if value is not None}
    sizes = {"input_len": shape.input_len, "output_len": shape.output_len, "num_features": shape.series}
    for key in ("input_len", "output_len"):
        if given.get(key, sizes[key]) != sizes[key]:
            raise UserError(f"MODEL.PARAM.{key} is {given[key]}, but the data gives {sizes[key]}. Leave it out.")
    # Within less than a season the window's level is most of the signal, so it is not normalised away.
    # TimeMixer has the switch, and ignores it.
    shared = {"use_revin": False} if shape.input_len < shape.season and name != "TimeMixer" else {}
    chosen = shared | CHOICES[name](shape) | given | sizes
    return {key: value for key, value in chosen.items() if key in fields}
