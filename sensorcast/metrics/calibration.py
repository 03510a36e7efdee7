"""Quantiles from a median and two spreads.

A model gives the scale of its errors below and above its median. Validation data says how many such scales away each
quantile lies. Those multiples rise with the level and the spreads are positive, so quantiles never cross.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

LEVELS = np.round([0.001, 0.005, 0.01, *np.arange(1, 40) / 40, 0.99, 0.995, 0.999], 3)
TRAINED_TAIL = 0.1  # spreads are trained to reach the 10th and 90th percentiles
BINS, WIDEST = 4096, 7.0  # bins are even in asinh(multiple), out to about 550 spreads
EDGES = np.sinh(np.linspace(-WIDEST, WIDEST, BINS + 1))


def spread_loss(prediction: Tensor, spread: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
    """The pinball loss of both spreads. It does not move the median."""
    error = targets - prediction.detach()
    beyond = torch.stack([-error, error]) - spread
    return ((beyond.relu() - TRAINED_TAIL * beyond) * mask).sum() / mask.count_nonzero().clamp(min=1)


def multiples(value: Tensor, prediction: Tensor, spread: Tensor) -> Tensor:
    """How many spreads `value` lies above the median."""
    distance = value - prediction
    return distance / torch.where(distance < 0, spread[0], spread[1])


def bin_of(multiple: Tensor) -> Tensor:
    return ((multiple.nan_to_num().asinh() + WIDEST) * (BINS / (2 * WIDEST))).clamp(0, BINS - 1).long()


@dataclass(frozen=True)
class Calibration:
    """A *group* is a station variable, or all the series of a table."""

    table: np.ndarray  # (group, LEVELS): the multiple at each level
    cutoffs: np.ndarray  # (group, RARITIES): warn when the threshold's bin is below this

    @classmethod
    def fit(cls, errors: np.ndarray, thresholds: np.ndarray) -> "Calibration":
        """From validation histograms: (group, bin) of errors, and (group, rarity, event or not, bin) of thresholds."""
        errors = np.where(errors.any(axis=1, keepdims=True), errors, errors.sum(axis=0))
        below = np.pad(errors.cumsum(axis=1), ((0, 0), (1, 0)))
        table = np.array([np.interp(LEVELS * row[-1], row, EDGES) for row in below])
        table = np.where(LEVELS < 0.5, np.minimum(table, 0), np.maximum(table, 0)) * (LEVELS != 0.5)
        warnings = np.pad(thresholds.sum(axis=2).cumsum(axis=-1), ((0, 0), (0, 0), (1, 0)))
        return cls(table, np.abs(warnings - thresholds[:, :, 1].sum(axis=-1, keepdims=True)).argmin(axis=-1))

    def at(self, levels: Sequence[float] | np.ndarray) -> Tensor:
        """(level, group) multiples, for `quantiles`."""
        return torch.tensor(np.array([np.interp(levels, LEVELS, row) for row in self.table]).T, dtype=torch.float32)

    def chance(self, multiple: np.ndarray) -> np.ndarray:
        """The chance of passing a value that lies `multiple` spreads above the median. Series are on the last axis."""
        if len(self.table) == 1:
            return 1 - np.interp(multiple, self.table[0], LEVELS)
        return 1 - np.stack([np.interp(multiple[..., g], row, LEVELS) for g, row in enumerate(self.table)], axis=-1)


def quantiles(prediction: Tensor, spread: Tensor, at: Tensor) -> Tensor:
    """(level, window, lead, series)."""
    at = at[:, None, None]
    return prediction + at.clamp(max=0) * spread[0] + at.clamp(min=0) * spread[1]
