"""How well a single forecast catches values beyond a station's own percentiles."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sensorcast.data.statistics import PERCENTILES
from sensorcast.metrics.tally import Outcome, Tally, ratio

RARITIES = (90.0, 99.5)
TIE = 2e-4  # in deviations: a reading that equals a threshold must not pass it by being scaled and unscaled


def limits(thresholds: np.ndarray, std: Tensor, upper: bool) -> Tensor:
    """(rarity, site, series): what a value must pass, strictly, to be an event in one tail."""
    columns = [PERCENTILES.index(rarity if upper else 100 - rarity) for rarity in RARITIES]
    chosen = torch.tensor(thresholds[..., columns], dtype=torch.float32, device=std.device).permute(2, 0, 1)
    return chosen + (TIE if upper else -TIE) * std


class Extremes(Tally):
    def __init__(self, leads: int, thresholds: np.ndarray, std: Tensor) -> None:
        shape = (2, len(RARITIES), leads, len(std))  # the upper tail first
        super().__init__(std.device, hits=shape, events=shape, warnings=shape, cases=shape)
        self.limits = torch.stack([limits(thresholds, std, True), -limits(thresholds, std, False)])

    def add(self, outcome: Outcome) -> None:
        limit = self.limits[:, :, outcome.site, None]
        scored = outcome.mask & limit.isfinite()
        events, warnings = (
            (torch.stack([x, -x])[:, None] > limit) & scored for x in (outcome.targets, outcome.prediction)
        )
        for name, flags in (("hits", events & warnings), ("events", events), ("warnings", warnings), ("cases", scored)):
            self.sums[name] += flags.sum(2, dtype=torch.int32)

    def scores(self, lead: Any, series: int) -> dict[str, float | None]:
        scores: dict[str, float | None] = {}
        for index, rarity in enumerate(RARITIES):
            hits, events, warnings, cases = (self[name][:, index, lead, series] for name in self.sums)
            found = {
                "SEDI": ratio(hits, events),  # the TSSM paper's: a hit rate over both tails
                "false_alarm_ratio": ratio(warnings - hits, warnings),
                "frequency_bias": ratio(warnings, events),
                "ferro_SEDI": dependence_index(ratio(hits, events), ratio(warnings - hits, cases - events)),
                "upper_hit_rate": ratio(hits[0], events[0]),
                "upper_frequency_bias": ratio(warnings[0], events[0]),
            }
            scores |= {f"{name}_{rarity:g}": value for name, value in found.items()}
        return scores


def dependence_index(hit_rate: float | None, false_alarm_rate: float | None) -> float | None:
    """The symmetric extremal dependence index of Ferro and Stephenson (2011)."""
    if hit_rate is None or false_alarm_rate is None or not (0 < hit_rate < 1 and 0 < false_alarm_rate < 1):
        return None
    f, h, not_f, not_h = map(math.log, (false_alarm_rate, hit_rate, 1 - false_alarm_rate, 1 - hit_rate))
    return (f - h - not_f + not_h) / (f + h + not_f + not_h)
