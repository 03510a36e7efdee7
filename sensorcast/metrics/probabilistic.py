"""Pooled statistics of quantile forecasts: what calibration needs, and the scores that follow from it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from sensorcast.metrics.calibration import BINS, EDGES, INTERVAL, Calibration, bin_of
from sensorcast.metrics.extremes import RARITIES, limits
from sensorcast.metrics.tally import Outcome, Tally, ratio

CRPS_LEVELS = (np.arange(20) + 0.5) / 20  # the midpoint rule over the pinball loss
CHANCE_BANDS = 10
BINS_PER_ROC_POINT = 16


class Histograms(Tally):
    """At which multiples the truth and the upper thresholds fell."""

    def __init__(self, groups: int, thresholds: np.ndarray, std: Tensor) -> None:
        super().__init__(std.device, errors=(groups, BINS), thresholds=(groups, len(RARITIES), 2, BINS))
        self.limits = limits(thresholds, std, upper=True)
        self.group = torch.arange(len(std), device=std.device) % groups

    def _count(self, name: str, index: Tensor, mask: Tensor) -> None:
        self.sums[name].view(-1).index_add_(0, index.flatten(), mask.flatten().double())

    def add(self, outcome: Outcome) -> None:
        distribution = outcome.distribution
        assert distribution is not None
        self._count("errors", self.group * BINS + bin_of(distribution.multiples(outcome.targets)), outcome.mask)
        for rarity, limit in enumerate(self.limits[:, outcome.site, None]):
            row = (self.group * len(RARITIES) + rarity) * 2 + (outcome.targets > limit)
            self._count(
                "thresholds", row * BINS + bin_of(distribution.multiples(limit)), outcome.mask & limit.isfinite()
            )

    def warning_scores(self, calibration: Calibration, group: int) -> dict[str, float | None]:
        scores = {}
        for index, rarity in enumerate(RARITIES):
            calm, events = self["thresholds"][group, index]
            cutoff = calibration.cutoffs[group, index]
            hits = events[:cutoff].sum()
            false_alarms = calm[:cutoff].sum()
            scores[f"warning_hit_rate_{rarity:g}"] = ratio(hits, events)
            scores[f"warning_false_alarm_ratio_{rarity:g}"] = ratio(false_alarms, hits + false_alarms)
            scores[f"warning_frequency_bias_{rarity:g}"] = ratio(hits + false_alarms, events)
        return scores

    def curves(self, calibration: Calibration) -> dict[str, np.ndarray]:
        """For the report, each (group, rarity, ...): cases, events and summed chances by band, and the ROC's counts."""
        counts = self["thresholds"]
        middles = (EDGES[1:] + EDGES[:-1]) / 2
        chance = calibration.chance(np.tile(middles[:, None], len(calibration.table))).T
        bands = np.eye(CHANCE_BANDS)[(chance * CHANCE_BANDS).astype(int)]  # (group, bin, band)
        cases = counts.sum(axis=2)
        parts = np.stack([cases, counts[:, :, 1], cases * chance[:, None]], axis=2)
        roc = counts.cumsum(axis=-1)[..., BINS_PER_ROC_POINT - 1 :: BINS_PER_ROC_POINT]
        return {"reliability": parts @ bands[:, None], "roc": roc}


class Intervals(Tally):
    """By series: the CRPS, and the coverage and width of the 80% interval."""

    def __init__(self, calibration: Calibration, unit: Tensor) -> None:
        super().__init__(unit.device, **dict.fromkeys(("count", "CRPS", "covered", "width"), (len(unit),)))
        self.unit = unit.double().cpu().numpy()
        self.calibration = calibration
        self.multiples = [calibration.multiples_at(level) for level in CRPS_LEVELS]

    def add(self, outcome: Outcome) -> None:
        assert outcome.distribution is not None
        distribution = self.calibration.adjusted(outcome.distribution)
        pinball = torch.zeros_like(outcome.targets)
        for level, multiples in zip(CRPS_LEVELS, self.multiples, strict=True):
            over = distribution.at(multiples).sub_(outcome.targets)
            pinball.add_(over, alpha=1 - level).sub_(over.clamp_(max=0))
        low, high = self.calibration.quantiles(distribution, INTERVAL)
        covered = (low <= outcome.targets) & (outcome.targets <= high)
        found = {"count": 1, "CRPS": 2 * pinball / len(CRPS_LEVELS), "covered": covered, "width": high - low}
        for name, values in found.items():
            self.pool(name, values * outcome.mask, (0, 1))

    def scores(self, series: Any = slice(None), physical: bool = False) -> dict[str, float | None]:
        unit = 1.0 if physical else self.unit
        count = self["count"][series]
        return {
            "CRPS": ratio((self["CRPS"] / unit)[series], count),
            "coverage_80": ratio(self["covered"][series], count),
            "width_80": ratio((self["width"] / unit)[series], count),
        }
