"""Pooled statistics of quantile forecasts: what calibration needs, and the scores that follow from it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from sensorcast.metrics.calibration import BINS, EDGES, Calibration, bin_of, multiples, quantiles
from sensorcast.metrics.extremes import RARITIES, limits
from sensorcast.metrics.tally import Outcome, Tally, ratio

CRPS_LEVELS = (np.arange(20) + 0.5) / 20  # the midpoint rule over the pinball loss
CHANCE_BANDS = 10


class Histograms(Tally):
    """Where the truth and the upper thresholds fell, in spreads from the median."""

    def __init__(self, groups: int, thresholds: np.ndarray, std: Tensor) -> None:
        super().__init__(std.device, errors=(groups, BINS), thresholds=(groups, len(RARITIES), 2, BINS))
        self.limits, self.group = (
            limits(thresholds, std, upper=True),
            torch.arange(len(std), device=std.device) % groups,
        )

    def _count(self, name: str, index: Tensor, mask: Tensor) -> None:
        self.sums[name].view(-1).index_add_(0, index.flatten(), mask.flatten().double())

    def add(self, outcome: Outcome) -> None:
        assert outcome.spread is not None
        forecast = outcome.prediction, outcome.spread
        self._count("errors", self.group * BINS + bin_of(multiples(outcome.targets, *forecast)), outcome.mask)
        for rarity, limit in enumerate(self.limits[:, outcome.site, None]):
            row = (self.group * len(RARITIES) + rarity) * 2 + (outcome.targets > limit)
            self._count("thresholds", row * BINS + bin_of(multiples(limit, *forecast)), outcome.mask & limit.isfinite())

    def calibration(self) -> Calibration:
        return Calibration.fit(self["errors"], self["thresholds"])

    def warning_scores(self, calibration: Calibration, group: int) -> dict[str, float | None]:
        scores = {}
        for (calm, events), cutoff, rarity in zip(
            self["thresholds"][group], calibration.cutoffs[group], RARITIES, strict=True
        ):
            hits, false = events[:cutoff].sum(), calm[:cutoff].sum()
            scores[f"warning_hit_rate_{rarity:g}"] = ratio(hits, events)
            scores[f"warning_false_alarm_ratio_{rarity:g}"] = ratio(false, hits + false)
            scores[f"warning_frequency_bias_{rarity:g}"] = ratio(hits + false, events)
        return scores

    def curves(self, calibration: Calibration) -> dict[str, np.ndarray]:
        """For the report, each (group, rarity, ...): cases, events and summed chances by band, and the ROC's counts."""
        counts, groups = self["thresholds"], len(calibration.table)
        chance = calibration.chance(np.tile((EDGES[1:] + EDGES[:-1])[:, None] / 2, groups)).T
        bands = np.eye(CHANCE_BANDS)[(chance * CHANCE_BANDS).astype(int)]  # (group, bin, band)
        parts = np.stack([counts.sum(axis=2), counts[:, :, 1], counts.sum(axis=2) * chance[:, None]], axis=2)
        return {"reliability": parts @ bands[:, None], "roc": counts.cumsum(axis=-1)[..., 15::16]}


class Intervals(Tally):
    def __init__(self, calibration: Calibration, unit: Tensor) -> None:
        super().__init__(unit.device, **dict.fromkeys(("count", "CRPS", "covered", "width"), (len(unit),)))
        self.unit = unit.double().cpu().numpy()
        self.at, self.bounds = (calibration.at(levels).to(unit.device) for levels in (CRPS_LEVELS, [0.1, 0.9]))

    def add(self, outcome: Outcome) -> None:
        assert outcome.spread is not None
        # Each level's loss is (1 - level) * over - min(over, 0), where `over` is its quantile less the truth.
        error = outcome.prediction - outcome.targets
        pinball, over = torch.zeros_like(error), torch.empty_like(error)
        for level, at in zip(CRPS_LEVELS, self.at, strict=True):
            torch.addcmul(error, at, outcome.spread[int(level > 0.5)], out=over)
            pinball.add_(over, alpha=1 - level).sub_(over.clamp_(max=0))
        low, high = quantiles(outcome.prediction, outcome.spread, self.bounds)
        covered = (low <= outcome.targets) & (outcome.targets <= high)
        for name, values in (
            ("count", 1),
            ("CRPS", 2 * pinball / len(self.at)),
            ("covered", covered),
            ("width", high - low),
        ):
            self.pool(name, values * outcome.mask, (0, 1))

    def scores(self, series: Any = slice(None), physical: bool = False) -> dict[str, float | None]:
        unit, count = 1.0 if physical else self.unit, self["count"][series]
        return {
            "CRPS": ratio((self["CRPS"] / unit)[series], count),
            "coverage_80": ratio(self["covered"][series], count),
            "width_80": ratio((self["width"] / unit)[series], count),
        }
