"""From a model's distribution to quantiles and chances that hold on held-out data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sensorcast.metrics.distribution import Distribution, normal_multiples

LEVELS = np.round([0.001, 0.005, 0.01, *np.arange(1, 40) / 40, 0.99, 0.995, 0.999], 3)
INTERVAL = (0.1, 0.9)  # the levels of the 80% interval
BINS, WIDEST = 4096, 7.0  # bins are even in asinh(multiple), out to about 550 multiples
EDGES = np.sinh(np.linspace(-WIDEST, WIDEST, BINS + 1))


def bin_of(multiple: Tensor) -> Tensor:
    return ((multiple.nan_to_num().asinh() + WIDEST) * (BINS / (2 * WIDEST))).clamp(0, BINS - 1).long()


def normal_table(groups: int) -> np.ndarray:
    """The table that takes a model's own quantiles at their word."""
    return np.tile(normal_multiples(LEVELS.tolist()), (groups, 1))


def fitted_table(errors: np.ndarray) -> np.ndarray:
    """From (group, bin) counts of where the truth fell. A group with none takes those of all the groups."""
    errors = np.where(errors.any(axis=1, keepdims=True), errors, errors.sum(axis=0))
    below = np.pad(errors.cumsum(axis=1), ((0, 0), (1, 0)))
    table = np.array([np.interp(LEVELS * row[-1], row, EDGES) for row in below])
    table = np.where(LEVELS < 0.5, np.minimum(table, 0), np.maximum(table, 0))
    return np.where(LEVELS == 0.5, 0.0, table)


def fitted_cutoffs(thresholds: np.ndarray) -> np.ndarray:
    """From (group, rarity, event or not, bin) counts: the bins at which warnings come as often as events."""
    warnings = np.pad(thresholds.sum(axis=2).cumsum(axis=-1), ((0, 0), (0, 0), (1, 0)))
    events = thresholds[:, :, 1].sum(axis=-1, keepdims=True)
    return np.abs(warnings - events).argmin(axis=-1)


@dataclass(frozen=True)
class Calibration:
    """A *group* is a station variable, or all the series of a table."""

    table: np.ndarray  # (group, LEVELS): the multiple at each level. It rises, so quantiles never cross
    cutoffs: np.ndarray  # (group, RARITIES): warn when the threshold's bin is below this
    widths: np.ndarray | None = None  # (2, series): each series' own factors below and above the median

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in vars(self).items() if array is not None}

    def adjusted(self, distribution: Distribution) -> Distribution:
        """`distribution` at each series' own width."""
        if self.widths is None:
            return distribution
        return distribution.widened(distribution.median.new_tensor(self.widths))

    def multiples_at(self, level: float) -> list[float]:
        """(group,)."""
        return [float(np.interp(level, LEVELS, row)) for row in self.table]

    def quantiles(self, distribution: Distribution, levels: Sequence[float]) -> Tensor:
        """(level, window, lead, series), of a distribution that is adjusted already."""
        return torch.stack([distribution.at(self.multiples_at(level)) for level in levels])

    def chance(self, multiple: np.ndarray) -> np.ndarray:
        """The chance of passing a value that lies at `multiple`. Series are on the last axis."""
        if len(self.table) == 1:
            return 1 - np.interp(multiple, self.table[0], LEVELS)
        levels = [np.interp(multiple[..., group], row, LEVELS) for group, row in enumerate(self.table)]
        return 1 - np.stack(levels, axis=-1)
