"""Parts to bytes and back, by the suffix of their names. Nothing that is read here can run code."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from sensorcast.errors import UserError
from sensorcast.files import json_text

REMAKE = "Restore it from a copy, or run the command that made this folder again."


def encode(name: str, content: Any) -> bytes:
    """The bytes of the part `name`. Bytes are taken as they are, and so is text."""
    if isinstance(content, bytes):
        return content
    if isinstance(content, str):
        return content.encode()
    if name.endswith(".json"):
        return json_text(content).encode()
    buffer = io.BytesIO()
    if name.endswith(".npy"):
        np.save(buffer, content, allow_pickle=False)
    elif name.endswith(".npz"):
        np.savez(buffer, **content)
    elif name.endswith(".pt"):
        torch.save(content, buffer)
    else:
        raise TypeError(f"{name} takes bytes or text")
    return buffer.getvalue()


def decode(path: Path, data: bytes) -> Any:
    """What `encode` was given, or the bytes for a kind of part that it does not know. `path` is where they lay."""
    try:
        if path.suffix == ".json":
            return json.loads(data)
        if path.suffix == ".npy":
            return np.load(io.BytesIO(data))
        if path.suffix == ".npz":
            return dict(np.load(io.BytesIO(data)))
    except Exception as error:  # damaged headers raise errors of many kinds
        raise UserError(f"Cannot read {path}: {error}. {REMAKE}") from error
    return _checkpoint(path, data) if path.suffix == ".pt" else data


def _checkpoint(path: Path, data: bytes) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if archive.testzip() is not None:
                raise zipfile.BadZipFile
    except Exception as error:
        message = f"The checkpoint {path} is cut short, damaged or not a checkpoint. Use another copy."
        raise UserError(message) from error
    try:
        content = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    except Exception as error:
        message = f"{path} holds more than tensors and plain values, so it is not opened. Save it again."
        raise UserError(message) from error
    weights = content.get("model_state_dict", content) if isinstance(content, dict) else None
    if not isinstance(weights, dict) or not all(isinstance(name, str) for name in weights):
        raise UserError(f"{path} is not a checkpoint: it has no model_state_dict.")
    return content if "model_state_dict" in content else {"model_state_dict": content}


def load_checkpoint(path: Path) -> dict[str, Any]:
    """The checkpoint or bare state dict at `path`, which need not lie in a run. Its weights are `model_state_dict`."""
    if not path.is_file():
        raise UserError(f"There is no checkpoint {path}.")
    return _checkpoint(path, path.read_bytes())


def load_weights(model: nn.Module, weights: dict[str, Any], path: Path) -> None:
    """Put the state dict `weights` into `model`. `path` is where they came from."""
    if weights.keys() != model.state_dict().keys():  # saved through DDP or torch.compile
        weights = {name.replace("_orig_mod.", "").removeprefix("module."): value for name, value in weights.items()}
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        first = str(error).splitlines()[1].strip()[:300]
        raise UserError(f"{path} does not fit this model. {first} Use the config that it was trained with.") from error
