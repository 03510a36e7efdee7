"""The usual value at a site, for a time of day and a time of year or of week."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from sensorcast.data.clock import DAY

if TYPE_CHECKING:
    from sensorcast.data.batches import Batches
    from sensorcast.data.task import Task

YEAR = 31_556_952  # seconds in a mean Gregorian year
DAYS, KNOTS = 366, 61  # a year is summed by day, then kept at every sixth
PRIOR = 1e-3  # a time that training never saw falls back on its time of day, and then on zero


class Climatology(nn.Module):
    """Scaled means of the training period. By year, they are smoothed over `window` days."""

    table: Tensor

    def __init__(self, sites: int, series: int, seconds: int, period: str = "year", window: int = 31) -> None:
        super().__init__()
        self.seconds, self.yearly, self.window = min(seconds, DAY), period == "year", window
        slots = -(-DAY // self.seconds)
        self.register_buffer("table", torch.zeros(max(sites, 1), KNOTS if self.yearly else 7, slots, series))

    def _day(self, times: Tensor, days: int) -> Tensor:
        return (times % YEAR).float() * (days / YEAR) if self.yearly else (times // DAY % 7).float()

    def fit(
        self, task: "Task", batches: "Batches", of: Callable[[Tensor, Tensor, Tensor], Tensor] | None = None
    ) -> None:
        """Average the scaled values, or `of(values, site, times)`."""
        from scipy.sparse import csr_array  # `predict` never needs it

        _, knots, slots, series = self.table.shape
        days, device = DAYS if self.yearly else 7, self.table.device
        wall = task.panel.clock.wall(task.panel.times[task.split.start : task.split.fitted])
        times = torch.from_numpy(wall.astype("int64")).to(device)
        cell = self._day(times, days).long().clamp(max=days - 1) * slots + times % DAY // self.seconds
        apart = (torch.arange(days) + 0.5 - torch.arange(knots)[:, None] * days / knots) % days
        near = (self.window / 2 + 0.5 - torch.minimum(apart, days - apart)).clamp(0, 1) if self.yearly else torch.eye(7)
        # A sparse product adds up each cell's steps several times faster than `index_add_`.
        steps = np.arange(len(cell))
        adder = csr_array((np.ones(len(cell), np.float32), (cell.cpu().numpy(), steps)), (days * slots, len(cell)))
        near = near.double()
        for site, block in enumerate(task.training_blocks(start=task.split.start)):
            values, mask = batches.scaler(*(torch.tensor(x, device=device) for x in block))
            if of is not None:
                values = of(values[None], times.new_tensor([site]), times[None])[0] * mask
            added = np.stack([adder @ x.float().cpu().numpy() for x in (values, mask)])
            sums = torch.from_numpy(added).view(2, days, slots * series).double()
            usual = sums[0].sum(0) / sums[1].sum(0).clamp(min=1)
            total, count = near @ sums
            self.table[site] = ((total + PRIOR * usual) / (count + PRIOR)).view(knots, slots, series)

    def forward(self, site: Tensor, times: Tensor) -> Tensor:
        """(..., step, series) for sites (...) and wall-clock seconds that broadcast to (..., step)."""
        _, knots, slots, series = self.table.shape
        day, slot = self._day(times, knots), times % DAY // self.seconds

        def at(knot: Tensor) -> Tensor:
            rows = (site[..., None] * knots + knot % knots) * slots + slot
            return nn.functional.embedding(rows, self.table.view(-1, series))

        before, after = at(day.long()), at(day.long() + 1)
        return before + (after - before) * (day - day.floor())[..., None]
