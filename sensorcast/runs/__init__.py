"""A run folder: `run.json` says what it is, and the other files are plain arrays and weights."""

import re
import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from sensorcast.config.code import is_ours
from sensorcast.data.clock import Clock
from sensorcast.data.schema import COORDINATES, Schema, Variable
from sensorcast.data.shape import Shape
from sensorcast.data.statistics import Scaling
from sensorcast.data.weather import WEATHER
from sensorcast.data.windows import Framing
from sensorcast.errors import UserError
from sensorcast.files import atomic, read_json
from sensorcast.metrics.calibration import Calibration
from sensorcast.models.building import build_model

FORMAT = 1
DESCRIPTION, TRAINING, SCORES, FITTED = "run.json", "training.json", "scores.json", "fit.json"
CALIBRATION, PERCENTILES, GRAPH = "calibration.npz", "percentiles.npy", "graph.npy"
HISTORY, HISTORY_TIMES = "history.npy", "history_times.npy"
PERCENTILE_GRID = tuple(np.round([0, 0.1, *np.arange(1, 200) / 2, 99.9, 100], 1))


def slug(name: str) -> str:
    """A name as part of a file's name."""
    return re.sub(r"[^A-Za-z0-9+.-]+", "_", name).strip("._-")[:80] or "model"


def save_array(path: Path, array: np.ndarray) -> None:
    with atomic(path) as scratch:
        np.save(scratch, array)


def save_arrays(path: Path, **arrays: Any) -> None:
    with atomic(path) as scratch:
        np.savez(scratch, **arrays)


def load_array(path: Path, mapped: bool = False) -> Any:
    """An array, or a dict of them from an `.npz`."""
    try:
        found = np.load(path, mmap_mode="r" if mapped else None)
        return found if isinstance(found, np.ndarray) else dict(found)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(f"Cannot read {path}: {error}. Run the command that made this folder again.") from error


def load_checkpoint(path: Path) -> dict[str, Any]:
    """Tensors and plain values only, so that opening one runs no code."""
    if not path.is_file():
        raise UserError(f"There is no checkpoint {path}.")
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() is not None:
                raise zipfile.BadZipFile
    except Exception as error:  # damaged headers raise errors of many kinds
        raise UserError(
            f"The checkpoint {path} is cut short, damaged or not a checkpoint. Use another copy."
        ) from error
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise UserError(
            f"{path} holds more than tensors and plain values, so it is not opened. Save it again."
        ) from error
    weights = content.get("model_state_dict", content) if isinstance(content, dict) else None
    if not isinstance(weights, dict) or not all(isinstance(name, str) for name in weights):
        raise UserError(f"{path} is not a checkpoint: it has no model_state_dict.")
    return content if "model_state_dict" in content else {"model_state_dict": content}


def load_weights(model: nn.Module, weights: dict[str, Any], path: Path) -> None:
    if weights.keys() != model.state_dict().keys():  # saved through DDP or torch.compile
        weights = {name.replace("_orig_mod.", "").removeprefix("module."): value for name, value in weights.items()}
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        first = str(error).splitlines()[1].strip()[:300]
        raise UserError(f"{path} does not fit this model. {first} Use the config that it was trained with.") from error


@dataclass(frozen=True)
class Run:
    folder: Path
    facts: dict[str, Any]  # the content of run.json

    @classmethod
    def open(cls, folder: str | Path) -> "Run":
        folder = Path(folder)
        if not (folder / DESCRIPTION).is_file():
            inner = sorted(path.parent for path in folder.glob(f"*/{DESCRIPTION}"))
            hint = f"Did you mean {inner[0]}?" if inner else "Give the folder that `fit` or `train` wrote."
            raise UserError(f"{folder} is not a run folder: it has no {DESCRIPTION}. {hint}")
        facts = read_json(folder / DESCRIPTION)
        if not isinstance(facts, dict) or facts.get("format") != FORMAT:
            raise UserError(
                f"{folder / DESCRIPTION} is not in format {FORMAT}. If a newer sensorcast wrote it, upgrade."
            )
        return cls(folder, facts)

    @property
    def config(self) -> dict[str, Any]:
        return self.facts["config"]

    @property
    def series(self) -> list[str]:
        return self.facts["series"]

    @cached_property
    def schema(self) -> Schema:
        if "schema" in self.facts:
            return Schema.from_json(self.facts["schema"])
        if not self.station_ids:
            return Schema(self.clock, tuple(Variable(name) for name in self.series))
        static = tuple(Variable(name, "static") for name in COORDINATES)
        return Schema(self.clock, WEATHER, static=static, sites=tuple(self.station_ids))

    @cached_property
    def clock(self) -> Clock:
        return Clock(**self.facts["clock"])

    @cached_property
    def shape(self) -> Shape:
        return Shape(**self.facts["shape"])

    @cached_property
    def framing(self) -> Framing:
        return Framing(**self.facts["framing"])

    @cached_property
    def scaling(self) -> Scaling:
        return Scaling(**{name: np.array(values) for name, values in self.facts["scaling"].items()})

    @property
    def station_ids(self) -> list[str] | None:
        return self.facts["stations"] and self.facts["stations"]["ids"]

    @cached_property
    def coordinates(self) -> np.ndarray | None:
        return self.facts["stations"] and np.array(self.facts["stations"]["coordinates"], float)

    @cached_property
    def calibration(self) -> Calibration | None:
        return Calibration(**load_array(self.folder / CALIBRATION)) if self.facts["quantiles"] else None

    @cached_property
    def history(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The times, and the (site, step, series) values, that the run carries for a model that reads the past."""
        if not (self.folder / HISTORY).exists():
            return None
        return load_array(self.folder / HISTORY_TIMES), np.asarray(load_array(self.folder / HISTORY, mapped=True))

    def load_model(self, arch: Any = None) -> nn.Module:
        """The trained model, on the CPU. A user's own class is never imported on the folder's word: pass it in."""
        saved, checkpoint = self.config["MODEL.ARCH"], self.folder / self.facts["checkpoint"]
        if arch is None and not (isinstance(saved, str) and is_ours(saved)):
            raise UserError(
                f"This run uses your own class, {saved}. Opening a run runs no code, so name it with --model."
            )
        if not checkpoint.is_file():
            raise UserError(f"{self.folder} has no trained weights yet. Run the command that made it again to finish.")
        graph = load_array(self.folder / GRAPH) if (self.folder / GRAPH).exists() else None
        with torch.random.fork_rng(devices=[]):
            model = build_model(
                arch or saved, self.config["MODEL.PARAM"], self.shape, graph, self.config["MODEL.FORWARD_FEATURES"]
            )
        load_weights(model, load_checkpoint(checkpoint)["model_state_dict"], checkpoint)
        return model.eval()
