"""What STID+ reads when it has no decoder: the look-back and fixed means of its past rows, less the last value."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sensorcast.data.scaling import fill_gaps

from .inputs import weekday_of
from .settings import STIDPlusSettings

WORKING_DAYS = 5


def averaging(fold: Mapping[str, int]) -> Tensor:
    """(weekday, summary, row): the latest row, each period's mean, the like days' mean, and last, that of all rows."""
    rows = [(period, lag) for period, count in fold.items() for lag in range(count, 0, -1)]
    table = []
    for today in range(7):
        groups = [[period == rows[0][0] and lag == 1 for period, lag in rows]]
        groups += [[period == name for period, _ in rows] for name in fold]
        if "day" in fold:  # weekdays with weekdays, and weekends with weekends
            works = today < WORKING_DAYS
            groups.append([period == "day" and ((today - lag) % 7 < WORKING_DAYS) == works for period, lag in rows])
        table.append([*groups, [True] * len(rows)])
    return torch.tensor(table, dtype=torch.float32)


class Summarised(NamedTuple):
    features: Tensor  # (batch, feature, series)
    last: Tensor  # (batch, 1, series)
    anchors: list[Tensor]  # (batch, anchor, lead or 1, series): the last value, the look-back's mean, the summaries


class Summaries(nn.Module):
    averaging: Tensor

    def __init__(self, settings: STIDPlusSettings) -> None:
        super().__init__()
        self.settings = settings
        table = averaging(settings.fold) if settings.fold else torch.zeros(7, 1, 0)
        self.register_buffer("averaging", table, persistent=False)
        self.count = table.shape[1] - 1
        own_features = settings.input_len + 3  # with the last value, whether it is a gap, and the share of gaps
        self.window_features = own_features + self.count * (settings.input_len + settings.output_len + 1)

    def _aligned(self, history: Tensor, mask: Tensor, now: Tensor, last: Tensor) -> tuple[Tensor, Tensor]:
        """Each summary of the past rows, relative to the last value, and whether it lacks the next step."""
        weights = self.averaging[weekday_of(now)]
        total = weights @ history.flatten(2)  # gaps are zeros
        count = weights @ mask.flatten(2).to(total.dtype)
        shape = (-1, weights.shape[1], *history.shape[2:])
        mean = (total / count.clamp(min=1)).view(shape)
        seen = count.clamp(max=1).view(shape)
        # Where a summary has nothing, all rows stand in; where they have nothing, the last value does.
        stand_in = (mean[:, -1:] - last[:, None]) * seen[:, -1:] + last[:, None]
        filled = torch.addcmul(mean[:, :-1] - last[:, None], 1 - seen[:, :-1], stand_in)
        return filled, 1 - seen[:, :-1, self.settings.input_len]

    def forward(self, batch: Mapping[str, Tensor]) -> Summarised:
        """`batch` holds the arguments of `STIDPlus.forward`."""
        steps = self.settings.input_len
        gaps = 1 - batch["inputs_mask"].to(batch["inputs"].dtype)
        values = fill_gaps(batch["inputs"], batch["inputs_mask"])
        last = values[:, -1:]
        features = [values - last, last, gaps[:, -1:], gaps.mean(1, keepdim=True)]
        anchors = [torch.stack([last, values.mean(1, keepdim=True)], dim=1)]
        if self.settings.fold:
            aligned, absent = self._aligned(batch["history"], batch["history_mask"], batch["times"][:, steps], last)
            features += [aligned.flatten(1, 2), absent]
            anchors.append(aligned[:, :, steps:])
        return Summarised(torch.cat(features, dim=1), last, anchors)
