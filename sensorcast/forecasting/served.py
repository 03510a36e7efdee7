"""A trained model with its scaling and quantiles, from raw values to raw values. `predict` and `export` share it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from sensorcast.data.scaling import Scaler, fill_gaps, possible_weather
from sensorcast.metrics.calibration import quantiles
from sensorcast.models.calling import call_model, fields_of
from sensorcast.runs import Run

MEASURED = ("inputs", "history", "neighbours")  # in the data's units, with NaN in gaps


class Served(nn.Module):
    def __init__(self, run: Run, model: nn.Module, levels: Sequence[float]) -> None:
        super().__init__()
        self.model, self.scaler, self.fields = model, Scaler(run.scaling, run.framing), fields_of(model)
        self.output_len, self.stations = run.framing.output_len, bool(run.station_ids)
        self.at = run.calibration.at(levels) if run.calibration and levels else None
        self.eval()

    def forward(self, given: dict[str, Tensor]) -> dict[str, Tensor]:
        """`forecast` is (batch, output_len, series). `quantiles` and `spread` have one more axis, after the batch."""
        batch = dict(given)
        for name in MEASURED:
            if name in given:
                batch[name], batch[f"{name}_mask"] = self.scaler(given[name], ~given[name].isnan())
        if "inputs_mask" not in self.fields:
            batch["inputs"] = fill_gaps(batch["inputs"], batch["inputs_mask"])
        result = call_model(self.model, batch, self.output_len)
        found = {"forecast": self.scaler.undo(result["prediction"].float())}
        spread = result["spread"] * self.scaler.std if "spread" in result else None
        if spread is not None and self.at is not None:
            found["quantiles"] = quantiles(found["forecast"], spread, self.at).transpose(0, 1)
        if self.stations:
            found = {name: possible_weather(values) for name, values in found.items()}
        return found if spread is None else found | {"spread": spread.transpose(0, 1)}


def plain_kernels(model: nn.Module) -> nn.Module:
    """One forecast takes less time than loading a compiled kernel does, and only the twins can be exported."""
    for module in model.modules():
        if type(module).__module__.startswith("sensorcast.") and isinstance(getattr(module, "kernel", None), str):
            module.kernel = "twin"  # type: ignore[assignment]
    return model


def as_tensors(arrays: dict[str, np.ndarray]) -> dict[str, Tensor]:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}
