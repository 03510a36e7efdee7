"""Scores for a forecast that comes as several members."""

from typing import Any

import torch
from torch import Tensor

from sensorcast.metrics.tally import Outcome, Tally, ratio


class Ensemble(Tally):
    """Sums by series. A member that is NaN is absent, as a year is that a station lacks."""

    def __init__(self, unit: Tensor) -> None:
        super().__init__(unit.device, **dict.fromkeys(("count", "CRPS", "fair_CRPS", "best_member_MAE"), (len(unit),)))
        self.unit = unit.double().cpu().numpy()

    def add(self, outcome: Outcome) -> None:
        assert outcome.members is not None
        members = outcome.members.clone()
        members[0] = torch.where(members.isnan().all(0), outcome.prediction, members[0])
        size, distance = (~members.isnan()).sum(0), (members - outcome.targets).abs()
        apart = torch.stack([(members - member).abs().nansum(0) for member in members]).sum(0) / 2
        self.pool("count", outcome.mask, (0, 1))
        for name, pairs in (("CRPS", size * size), ("fair_CRPS", (size * (size - 1)).clamp(min=1))):
            self.pool(name, (distance.nanmean(0) - apart / pairs) * outcome.mask, (0, 1))
        # The paper's score: for each window and variable, the member that turned out best.
        whole = torch.where(members.isnan(), (outcome.prediction - outcome.targets).abs(), distance)
        self.pool("best_member_MAE", (whole * outcome.mask).sum(2, dtype=torch.float64).amin(0))

    def scores(self, series: Any = slice(None), physical: bool = False) -> dict[str, float | None]:
        unit = 1.0 if physical else self.unit
        return {
            name: ratio((self[name] / unit)[series], self["count"][series]) for name in self.sums if name != "count"
        }
