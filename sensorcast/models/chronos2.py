"""Chronos-2, Amazon's pretrained forecaster, used with no training through the package chronos-forecasting.

Its weights stay in the Hugging Face cache. They are no part of this module's state, so a run does not copy them.
"""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sensorcast.data.shape import Shape
from sensorcast.errors import UserError
from sensorcast.models.settings import read_settings
from sensorcast.ops.processor import cpu_has_bfloat16

log = logging.getLogger("sensorcast")
REPOSITORY = "amazon/chronos-2"
FILES = ["config.json", "model.safetensors"]
INSTALL = 'pip install "chronos-forecasting>=2.0"'
CONTEXT = 2048  # it can read 8,192 steps, at several times the cost
MOST_FORECASTS = 100  # each takes about a third of a second on one core, and as much again for each input
VARIATES_AT_ONCE = 32
MOST_REMEMBERED = 4096
# A run forecasts its validation windows several times: to validate, to calibrate, to blend and to score.
_remembered: dict[tuple[bytes, int], Tensor] = {}


@cache
def weights_folder() -> str:
    """The folder of the model's files, which are downloaded with a progress bar if the cache lacks them."""
    if find_spec("chronos") is None:
        raise UserError(f"Chronos2 needs a package that is not installed. Run: {INSTALL}")
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    cached = [try_to_load_from_cache(REPOSITORY, name) for name in FILES]
    if all(isinstance(path, str) for path in cached):
        return str(Path(str(cached[0])).parent)
    log.warning("Downloading the model %s (about 480 MB) to the Hugging Face cache.", REPOSITORY)
    try:
        return snapshot_download(REPOSITORY, allow_patterns=FILES)
    except Exception as error:  # the hub's client raises errors of several libraries
        raise UserError(
            f"Cannot download {REPOSITORY} ({type(error).__name__}). Run once on a machine that is online, "
            "copy its Hugging Face cache here, and name that folder in HF_HOME."
        ) from error


@cache
def pipeline(device: str) -> Any:
    """The pretrained model on `device`, loaded once for each process."""
    folder = weights_folder()
    try:
        from chronos import Chronos2Pipeline
    except ImportError as error:
        raise UserError(
            f"chronos-forecasting cannot be imported ({error}). It needs a newer transformers than BasicTS pins. "
            f"Run: {INSTALL} --upgrade transformers"
        ) from error
    return Chronos2Pipeline.from_pretrained(folder, device_map=device)


@dataclass(frozen=True)
class Chronos2Settings:
    input_len: int
    output_len: int
    known: list[int] = field(default_factory=list)
    past: list[int] = field(default_factory=list)
    holidays: int = 0  # how many of the known inputs, at their end, are holidays
    # Its look-back holds too few holidays to learn from, and each input costs as much time as the series does.
    reads_holidays: bool = False


def _array(values: Tensor | None, mask: Tensor | None) -> np.ndarray | None:
    return None if values is None or mask is None else values.where(mask, torch.nan).cpu().numpy()


def _covariate(values: np.ndarray, categories: int) -> np.ndarray:
    """Chronos-2 knows a category by its being text. One with two values is as well read as a number."""
    return values.astype(str) if categories > 2 else values


def _fingerprint(question: Mapping[str, Any]) -> bytes:
    digest = hashlib.sha256(question["target"].tobytes())
    for covariates in (question["past_covariates"], question["future_covariates"]):
        for name, values in covariates.items():
            digest.update(name.encode() + values.tobytes())
    return digest.digest()


class Chronos2(nn.Module):
    """Each series is forecast from its own past and its inputs, so a forecast does not depend on its batch."""

    gives_quantiles = True
    levels = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
    exportable = False

    @staticmethod
    def sizes(shape: Shape) -> dict[str, Any]:
        return {name: getattr(shape, name) for name in ("input_len", "output_len", "known", "past", "holidays")}

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        settings = read_settings(Chronos2Settings, config)
        unread = 0 if settings.reads_holidays else settings.holidays
        self.settings = replace(settings, known=settings.known[: len(settings.known) - unread])
        absent = [role for role in ("known", "past") if not getattr(self.settings, role)]
        self.unused_fields = [name for role in absent for name in (role, f"{role}_mask")]
        weights_folder()  # so that a missing package or network stops a comparison before anything is trained

    def _question(self, target: np.ndarray, known: np.ndarray | None, past: np.ndarray | None) -> dict[str, Any]:
        """One series from its first value on, in the pipeline's form. `known` and `past` are (step, input)."""
        start, origin = int(np.isfinite(target).argmax()), len(target)
        before, after = {}, {}
        for place, categories in enumerate(self.settings.known):
            assert known is not None
            values = _covariate(known[:, place], categories)
            before[f"known {place}"] = values[start:origin]
            after[f"known {place}"] = values[origin:]
        for place, categories in enumerate(self.settings.past):
            assert past is not None
            before[f"past {place}"] = _covariate(past[start:, place], categories)
        return {"target": target[start:], "past_covariates": before, "future_covariates": after}

    def _answers(self, questions: list[dict[str, Any]], device: torch.device) -> Tensor:
        """(question, lead, level)."""
        if len(_remembered) > MOST_REMEMBERED:
            _remembered.clear()
        keys = [(_fingerprint(question), self.settings.output_len) for question in questions]
        new = {key: question for key, question in zip(keys, questions, strict=True) if key not in _remembered}
        if new:
            model = pipeline(str(device))
            with torch.autocast("cpu", torch.bfloat16, enabled=device.type == "cpu" and cpu_has_bfloat16()):
                found, _ = model.predict_quantiles(
                    list(new.values()), self.settings.output_len, list(self.levels), batch_size=VARIATES_AT_ONCE
                )
            _remembered.update({key: answer[0].float() for key, answer in zip(new, found, strict=True)})
        return torch.stack([_remembered[key] for key in keys]).to(device)

    def forward(
        self,
        inputs: Tensor,
        inputs_mask: Tensor,
        known: Tensor | None = None,
        known_mask: Tensor | None = None,
        past: Tensor | None = None,
        past_mask: Tensor | None = None,
    ) -> dict[str, Tensor]:
        windows, _, series = inputs.shape
        arrays = _array(inputs, inputs_mask), _array(known, known_mask), _array(past, past_mask)
        questions = [
            self._question(*(None if array is None else array[window, :, one] for array in arrays))  # type: ignore[arg-type]
            for window in range(windows)
            for one in range(series)
        ]
        answers = self._answers(questions, inputs.device).unflatten(0, (windows, series))
        quantiles = answers.permute(3, 0, 2, 1).sort(0).values
        return {"prediction": quantiles[self.levels.index(0.5)], "quantiles": quantiles}


def recipe(shape: Shape) -> dict[str, Any]:
    """The config keys, which are the same for every `shape`. Steps before a series' start are not read."""
    return {"MODEL.ARCH": f"{__name__}:Chronos2", "DATASET.PARAM.lookback": CONTEXT, "DATASET.PARAM.null_is_gap": True}
