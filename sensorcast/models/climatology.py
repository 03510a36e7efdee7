"""The usual value at a site, for a time of day and a time of year or of week."""

import math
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
DAYS = 366  # a year is summed by day
KNOTS = 61  # and then kept at every sixth
WEEKDAYS = 7
PRIOR = 1e-3  # a time that training never saw falls back on its time of day, and then on zero


class Climatology(nn.Module):
    """Scaled means of the training period.

    Args:
        sites, series: how many there are. A table has 0 sites.
        seconds: in a step.
        period: "year" or "week".
        window: by year, the days over which the means are smoothed.
    """

    table: Tensor  # (site, knot, slot, series). A knot is a day of the period, and a slot a time of day

    def __init__(self, sites: int, series: int, seconds: int, period: str = "year", window: int = 31) -> None:
        super().__init__()
        self.seconds = min(seconds, DAY)
        self.yearly = period == "year"
        self.window = window
        knots = KNOTS if self.yearly else WEEKDAYS
        slots = math.ceil(DAY / self.seconds)
        self.register_buffer("table", torch.zeros(max(sites, 1), knots, slots, series))

    def _day(self, times: Tensor, days: int) -> Tensor:
        """How far `times` are through a period that is cut into `days` parts."""
        return (times % YEAR).float() * (days / YEAR) if self.yearly else (times // DAY % WEEKDAYS).float()

    def _smoothing(self) -> Tensor:
        """(knot, day): how much each day counts towards each knot."""
        if not self.yearly:
            return torch.eye(WEEKDAYS)
        ahead = (torch.arange(DAYS) + 0.5 - torch.arange(KNOTS)[:, None] * DAYS / KNOTS) % DAYS
        distance = torch.minimum(ahead, DAYS - ahead)
        return (self.window / 2 + 0.5 - distance).clamp(0, 1)

    def fit(
        self, task: "Task", batches: "Batches", of: Callable[[Tensor, Tensor, Tensor], Tensor] | None = None
    ) -> None:
        """Average the observed values of the training period of `task`, or `of(values, site, times)`."""
        from scipy.sparse import csr_array  # `predict` never needs it

        _, knots, slots, series = self.table.shape
        device = self.table.device
        smoothing = self._smoothing().double()
        days = smoothing.shape[1]
        wall = task.panel.clock.wall(task.panel.times[task.split.start : task.split.fitted])
        times = torch.from_numpy(wall.astype("int64")).to(device)
        cell = self._day(times, days).long().clamp(max=days - 1) * slots + times % DAY // self.seconds
        # A sparse product adds up each cell's steps several times faster than `index_add_`.
        steps = np.arange(len(cell))
        adder = csr_array((np.ones(len(cell), np.float32), (cell.cpu().numpy(), steps)), (days * slots, len(cell)))
        for site, block in enumerate(task.training_blocks(start=task.split.start)):
            values, mask = batches.scaler(*(torch.tensor(x, device=device) for x in block))
            if of is not None:
                values = of(values[None], times.new_tensor([site]), times[None])[0] * mask
            added = np.stack([adder @ x.float().cpu().numpy() for x in (values, mask)])
            sums = torch.from_numpy(added).view(2, days, slots * series).double()
            usual = sums[0].sum(0) / sums[1].sum(0).clamp(min=1)
            total, count = smoothing @ sums
            self.table[site] = ((total + PRIOR * usual) / (count + PRIOR)).view(knots, slots, series)

    def forward(self, site: Tensor, times: Tensor) -> Tensor:
        """(..., step, series) for sites (...) and wall-clock seconds that broadcast to (..., step)."""
        _, knots, slots, series = self.table.shape
        day = self._day(times, knots)
        slot = times % DAY // self.seconds

        def at(knot: Tensor) -> Tensor:
            rows = (site[..., None] * knots + knot % knots) * slots + slot
            return nn.functional.embedding(rows, self.table.view(-1, series))

        before, after = at(day.long()), at(day.long() + 1)
        return before + (after - before) * (day - day.floor())[..., None]
