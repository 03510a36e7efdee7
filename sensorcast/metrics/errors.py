"""Pooled errors: by lead time and series for the scores, by origin and site for intervals and maps."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sensorcast.data.scaling import is_not_null
from sensorcast.errors import UserError
from sensorcast.metrics.masked import apply_metric
from sensorcast.metrics.tally import Outcome, Tally, ratio

EVERY = slice(None)


class Errors(Tally):
    """Sums by (lead, series) in the data's units. `unit` is what one scoring unit is worth, for each series."""

    def __init__(
        self, leads: int, unit: Tensor, names: Collection[str], circular: bool = False, levels: Tensor | None = None
    ) -> None:
        """`names` are the scores wanted, `circular` says that some series are angles, and `levels` are the series'."""
        kinds = ["count", "absolute", "squared"]
        if "MAPE" in names:
            kinds += ["relative", "nonzero"]
        if "WAPE" in names:
            kinds.append("size")
        if circular:
            kinds.append("circular")
        super().__init__(unit.device, check=(), **dict.fromkeys(kinds, (leads, len(unit))))
        self.unit = unit.double().cpu().numpy()
        self.levels = levels

    def add(self, outcome: Outcome) -> None:
        mask = outcome.mask.float()
        absolute = (outcome.prediction - outcome.targets).abs_().mul_(mask)  # a NaN survives the mask
        self.pool("count", mask)
        self.pool("absolute", absolute)
        self.pool("squared", absolute.square())
        truth = outcome.targets if self.levels is None else outcome.targets + self.levels
        if "relative" in self.sums:
            nonzero = mask * is_not_null(truth, 0.0)
            self.pool("nonzero", nonzero)
            self.pool("relative", absolute / truth.abs().clamp_(min=1e-6) * nonzero)
        if "size" in self.sums:
            self.pool("size", truth.abs() * mask)
        if "circular" in self.sums:
            turn = absolute % 360
            self.pool("circular", torch.minimum(turn, 360 - turn))
        if outcome.distribution is not None:
            self.pool("check", outcome.distribution.offsets.flatten())

    def require_finite(self, where: str) -> None:
        if not np.isfinite(self["squared"].sum() + self["check"]):
            raise UserError(
                f"The model forecast NaN or infinity on the {where} data, so it has no score. "
                "If training diverged, lower TRAIN.OPTIM.PARAM.lr."
            )

    def score(self, name: str, lead: Any = EVERY, series: Any = EVERY, physical: bool = False) -> float | None:
        unit = 1.0 if physical else self.unit

        def total(kind: str, power: int = 0) -> np.ndarray:
            return (self[kind] / unit**power)[lead, series]

        if name == "MAE":
            return ratio(total("absolute", 1), total("count"))
        if name == "MAPE":
            return ratio(total("relative"), total("nonzero"))
        if name == "WAPE":
            return ratio(total("absolute"), total("size"))
        if name == "circular_MAE":
            return ratio(total("circular"), total("count"))
        mean_square = ratio(total("squared", 2), total("count"))
        return math.sqrt(mean_square) if name == "RMSE" and mean_square is not None else mean_square


class Breakdown(Tally):
    """Absolute errors and their counts by origin, in scoring units, and by site, in the data's."""

    def __init__(self, origins: int, sites: int, unit: Tensor) -> None:
        super().__init__(unit.device, by_origin=(origins, 2), by_site=(sites, 2, len(unit)))
        self.weights = torch.stack([1 / unit.double(), torch.ones_like(unit)])

    def add(self, outcome: Outcome) -> None:
        absolute = (outcome.prediction - outcome.targets).abs_().mul_(outcome.mask)
        both = torch.stack([x.sum(1, dtype=torch.float64) for x in (absolute, outcome.mask)], dim=1)
        self.sums["by_site"].index_add_(0, outcome.site, both)
        self.sums["by_origin"].index_add_(0, outcome.slot, (both * self.weights).sum(-1))


class OwnMetrics(Tally):
    """A user's functions. Each window is scored alone and weighted by its count, so batch size cannot matter."""

    def __init__(
        self,
        functions: Mapping[str, Callable[..., Tensor]],
        horizons: Collection[int],
        in_units: Callable[[Outcome], dict[str, Tensor]],
        null: float | None,
        device: torch.device,
    ) -> None:
        self.leads = {step: EVERY if step is None else slice(step - 1, step) for step in (None, *horizons)}
        super().__init__(device, **dict.fromkeys(functions, (len(self.leads), 2)))
        self.functions, self.in_units, self.null = functions, in_units, null

    def add(self, outcome: Outcome) -> None:
        batch = self.in_units(outcome) if self.functions else {}
        for row, lead in enumerate(self.leads.values() if batch else ()):
            counts = outcome.mask[:, lead].sum((1, 2))
            for window in counts.nonzero().flatten().tolist():
                one = {key: x[window : window + 1, EVERY if key == "inputs" else lead] for key, x in batch.items()}
                for name, function in self.functions.items():
                    self.sums[name][row, 0] += apply_metric(function, one, self.null).double() * counts[window]
                    self.sums[name][row, 1] += counts[window]

    def score(self, name: str, horizon: int | None) -> float | None:
        value = ratio(*self[name][list(self.leads).index(horizon)])
        return value if value is not None and math.isfinite(value) else None
