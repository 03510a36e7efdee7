"""How much wider or narrower each series' 80% interval should have been, from its errors."""

import numpy as np
import torch
from torch import Tensor

from sensorcast.metrics.distribution import TRAINED_TAIL
from sensorcast.metrics.tally import Outcome, Tally

FACTORS = 2.0 ** np.linspace(-2, 3, 41)  # those that are tried
# A series' own errors count for half when they are worth this many separate cases. The rest is that of all series.
CASES_FOR_HALF = 60
THINNEST = 1e-3  # in deviations. A side with no width, as for a series that is mostly zero, says nothing


def cases_per_value(horizon: int, stride: int) -> float:
    """What one scored value is worth. A window's errors are alike, and windows that overlap score a step again."""
    return min(1, stride / horizon) / horizon**0.5


class Misses(Tally):
    """By side and series: how many values passed the interval's end at each of FACTORS, but not at the next."""

    def __init__(self, std: Tensor, sites: int = 1) -> None:
        """With more than one of `sites`, each site's series are counted apart."""
        super().__init__(std.device, counts=(2, sites * len(std), len(FACTORS) + 1))
        self.thinnest = THINNEST * std
        self.factors = torch.tensor(FACTORS, dtype=torch.float32, device=std.device)
        self.rows = torch.arange(sites * len(std), device=std.device).view(sites, 1, -1)

    def add(self, outcome: Outcome) -> None:
        distribution = outcome.distribution
        assert distribution is not None
        error = outcome.targets - distribution.median
        rows = self.rows[outcome.site % len(self.rows)]
        for side, place in enumerate((-1.0, 1.0)):
            reach = distribution.offset_at(place)
            end = distribution.median + reach
            free = (reach.abs() > self.thinnest) & (distribution.bounded(end - self.thinnest) < end)
            passed = torch.bucketize((error / reach).nan_to_num(0.0).contiguous(), self.factors)
            cells = rows * (len(FACTORS) + 1) + passed
            self.sums["counts"][side].view(-1).index_add_(0, cells.flatten(), (outcome.mask & free).flatten().double())

    def factors_wanted(self, worth: float, trusted: np.ndarray | float = 1.0) -> np.ndarray:
        """(2, series) factors. Few errors leave them near 1.

        Args:
            worth: The `cases_per_value` of the windows that were scored.
            trusted: (2, series or 1) multiples that are applied already, so that the factors come on top of them.
        """
        counts = self["counts"]
        trusted = np.clip(trusted, FACTORS[0], FACTORS[-1])
        own = np.log(_factor(counts) / trusted)
        cases = counts.sum(axis=-1) * worth
        all_cases = cases.sum(axis=1, keepdims=True)
        # Each series' errors are pooled as they are, which is sound where one multiple is trusted for all.
        shared = np.log(_factor(counts.sum(axis=1, keepdims=True)) / trusted) if np.size(trusted) <= 2 else 0.0
        shared = shared * all_cases / (all_cases + CASES_FOR_HALF)
        own_share = cases / (cases + CASES_FOR_HALF) if counts.shape[1] > 1 else 0.0
        return np.exp(shared + own_share * (own - shared)) * np.ones(cases.shape)


def _factor(counts: np.ndarray) -> np.ndarray:
    """The factor that TRAINED_TAIL of the values pass, between those tried, from (..., len(FACTORS) + 1) counts."""
    total = counts.sum(axis=-1, keepdims=True)
    passing = (total - counts.cumsum(axis=-1))[..., :-1] / total.clip(min=1)
    after = (passing > TRAINED_TAIL).sum(axis=-1, keepdims=True).clip(1, len(FACTORS) - 1)
    more, fewer = np.take_along_axis(passing, after - 1, -1), np.take_along_axis(passing, after, -1)
    between = ((more - TRAINED_TAIL) / (more - fewer).clip(min=1e-9)).clip(0, 1)
    factor = FACTORS[after - 1] * (FACTORS[1] / FACTORS[0]) ** between
    return np.where(total > 0, factor, 1.0)[..., 0]
