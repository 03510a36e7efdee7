"""All that follows from the time alone, for some years of steps, in tables that an exported graph can look up.

The tables are filled by the functions that `predict` uses, so the graph needs no rules for zones, leap days or
holidays. Each quantity is put so that it seldom changes from one step to the next, and only its changes are kept.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from sensorcast.data.clock import DAY, HOUR
from sensorcast.data.holidays import holiday_inputs
from sensorcast.data.schema import Schema
from sensorcast.data.windows import Framing, Windows

STEPS_AT_ONCE = 2**18
JITTER = 4  # a row may be this fraction of a step off its time, as in a file, but no more than an hour


class Stretches:
    """A row of numbers for each step, kept once for each stretch of equal rows. It is filled in order, by `add`."""

    def __init__(self) -> None:
        self.starts = torch.zeros(0, dtype=torch.int64)
        self.rows = torch.zeros(0, dtype=torch.int64)

    def add(self, first: int, rows: np.ndarray) -> None:
        """The (step, column) `rows`, from step `first` on."""
        changes = np.flatnonzero(np.append(True, (rows[1:] != rows[:-1]).any(axis=1)))
        self.starts = torch.cat([self.starts, torch.from_numpy(first + changes)])
        self.rows = torch.cat([self.rows, torch.from_numpy(rows[changes])])

    def at(self, steps: Tensor) -> Tensor:
        """(..., column) for `steps` of any shape."""
        return self.rows[_last_at_or_before(self.starts, steps)]


def _last_at_or_before(rising: Tensor, values: Tensor) -> Tensor:
    """As `searchsorted` less one, which ONNX lacks. A value before the first gets the first."""
    return (values[..., None] >= rising[1:]).sum(-1)


class Almanac:
    """Steps count from the first of `times`, which are a panel's. `schema` and `framing` are the run's."""

    def __init__(self, times: np.ndarray, schema: Schema, framing: Framing) -> None:
        self.clock = schema.clock
        self.steps = len(times)
        self.tolerance = min(self.clock.seconds // JITTER, HOUR)
        self.tables: dict[str, Stretches] = {}
        for first in range(0, len(times), STEPS_AT_ONCE):
            for name, rows in self._quantities(times, first, schema, framing):
                self.tables.setdefault(name, Stretches()).add(first, rows)
        self.ends = self.clock.wall(times[[0, -1]]).astype(np.int64).tolist()

    def _quantities(
        self, times: np.ndarray, first: int, schema: Schema, framing: Framing
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Each as (step, column), for the next steps from `first` on."""
        clock = self.clock
        own = times[first : first + STEPS_AT_ONCE]
        steps = first + np.arange(len(own))
        yield "offset", (clock.wall(own).astype(np.int64) - steps * clock.seconds)[:, None]
        slot, weekday = clock.calendar(own).T
        yield "calendar", np.stack([(slot - steps) % clock.sizes[0], weekday], axis=1)
        if schema.holidays:
            yield "holidays", np.stack(list(holiday_inputs(schema.holidays, own, clock).values()), axis=1)
        if framing.fold:
            before = min(first, framing.reach(clock))
            here = before + np.arange(len(own))
            windows = Windows(framing, times[first - before : first + len(own)], clock, first_origin=before)
            yield "lags", here[:, None] - windows.row_origins(here)

    def wall(self, steps: Tensor) -> Tensor:
        """The local times of `steps`, in seconds from 1970."""
        return steps * self.clock.seconds + self.tables["offset"].at(steps)[..., 0]

    def fractions(self, steps: Tensor) -> Tensor:
        """(..., 2): the calendar of `steps`, as models take it."""
        shift, weekday = self.tables["calendar"].at(steps).unbind(-1)
        slots, days = self.clock.sizes
        return torch.stack([((shift + steps) % slots).float() / slots, weekday.float() / days], dim=-1)

    def holidays(self, steps: Tensor) -> Tensor:
        """(..., input) for `steps`."""
        return self.tables["holidays"].at(steps)

    def counterparts(self, steps: Tensor) -> Tensor:
        """(..., row): the counterparts of `steps` in the past periods."""
        return steps[..., None] - self.tables["lags"].at(steps)

    def covers(self, wall: Tensor) -> Tensor:
        """Whether the local times `wall` lie within the tables."""
        return (wall >= self.ends[0]) & (wall <= self.ends[1])

    def steps_of(self, wall: Tensor) -> tuple[Tensor, Tensor]:
        """The steps of the (row,) local times `wall`, and whether each falls on its step.

        In an hour that the clocks repeat, the rows are of its first pass until their times go back.
        """
        offsets = self.tables["offset"]
        first_walls = offsets.starts * self.clock.seconds + offsets.rows[:, 0]
        stretch = _last_at_or_before(first_walls, wall + self.tolerance)
        later, earlier = (
            (wall + self.tolerance - offsets.rows[one, 0]) // self.clock.seconds
            for one in (stretch, (stretch - 1).clamp(min=0))
        )
        takes_earlier = self._falls_on(earlier, wall) & ~_has_gone_back(wall)
        steps = torch.where(takes_earlier, earlier, later)
        return steps, self._falls_on(steps, wall)

    def _falls_on(self, steps: Tensor, wall: Tensor) -> Tensor:
        return (self.wall(steps) - wall).abs() <= self.tolerance


def _has_gone_back(wall: Tensor) -> Tensor:
    """(row,): whether the times `wall` went back, or stood still, within the last day."""
    goes_back = (wall <= torch.cat([wall[:1] - 1, wall[:-1]])).long()
    turns = goes_back.cumsum(0)
    turned_at = torch.zeros_like(wall).scatter(0, turns * goes_back, wall)[turns]
    return (turns > 0) & (wall - turned_at < DAY)
