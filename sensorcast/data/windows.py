"""Which cells of a record a forecast may read. Training, scoring and `predict` all ask here, so none can see more."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sensorcast.data.clock import Clock
from sensorcast.data.folding import PERIODS, fold

EARTH_KM = 6371.0
NEIGHBOUR_KM = 500.0  # farther stations say little about the next days
NEIGHBOUR_STEPS = 12  # and only their last hours are read


@dataclass(frozen=True)
class Framing:
    """How a run cuts its windows. Its fields go into `run.json` as they are."""

    lookback: int
    output_len: int
    fold: dict[str, int] = field(default_factory=dict)  # period: past rows; they come oldest first, period by period
    chained: bool = False  # each row forecasts the next, so each is cut at the next one's origin
    stacked: bool = False  # the rows' look-backs are laid end to end as one input
    neighbours: int = 0
    null: float | None = None  # a value that is never scored
    null_is_gap: bool = False  # and is not an input either
    filled: bool = False  # a file's filled-in values count as observed

    @property
    def input_len(self) -> int:
        return self.lookback * (1 + sum(self.fold.values()) * self.stacked)

    def reach(self, clock: Clock) -> int:
        """Steps before an origin that a forecast may read, with room for leap days and short months."""
        seconds = max((PERIODS[period] * rows for period, rows in self.fold.items()), default=0)
        return self.lookback + int(np.ceil(1.01 * seconds / clock.seconds)) + 12 * bool(seconds)


class Cells(NamedTuple):
    """Places in a record. The three arrays broadcast together, and the series axis follows theirs."""

    site: np.ndarray
    step: np.ndarray
    usable: np.ndarray


class Windows:
    def __init__(
        self,
        framing: Framing,
        times: np.ndarray,
        clock: Clock,
        calendar: np.ndarray | None = None,
        coordinates: np.ndarray | None = None,
        start: int = 0,
        first_origin: int = 0,
    ) -> None:
        self.framing, self.times, self.clock, self.calendar = framing, times, clock, calendar
        self.coordinates, self.start, self.first_origin = coordinates, start, first_origin
        self._rows: dict[int, np.ndarray] = {}

    def row_origins(self, origin: np.ndarray, member: int = 0) -> np.ndarray:
        """(window, row): the origin's counterpart in each past period. Member k skips the latest k periods."""
        if member not in self._rows:
            lags = {period: np.arange(rows, 0, -1) + member for period, rows in self.framing.fold.items()}
            tables = [fold(self.times, self.clock, *item, self.first_origin) for item in lags.items()]
            self._rows[member] = np.concatenate(tables, axis=1)
        return self._rows[member][origin - self.first_origin]

    @cached_property
    def nearest(self) -> np.ndarray:
        """(site, neighbour): the nearest other sites, and -1 where there are too few within reach."""
        from scipy.spatial import KDTree

        assert self.coordinates is not None
        table = np.full((len(self.coordinates), self.framing.neighbours), -1)
        known = np.flatnonzero(np.isfinite(self.coordinates[:, :2]).all(axis=1))
        if len(known) > 1:
            north, east = np.radians(self.coordinates[known, :2]).T
            points = EARTH_KM * np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], 1)
            found = KDTree(points).query(points, table.shape[1] + 1, distance_upper_bound=NEIGHBOUR_KM)[1]
            found = np.append(known, -1)[found]
            itself_last = np.argsort(found == known[:, None], axis=1, kind="stable")
            table[known] = np.take_along_axis(found, itself_last, axis=1)[:, :-1]
        return table

    def _input_steps(self, origin: np.ndarray, member: int = 0) -> np.ndarray:
        origins = origin[:, None]
        if self.framing.stacked:
            origins = np.concatenate([self.row_origins(origin, member), origins], axis=1)
        return (origins[..., None] + np.arange(-self.framing.lookback, 0)).reshape(len(origin), -1)

    def cells(
        self, site: np.ndarray, origin: np.ndarray, fields: Collection[str], known: np.ndarray, member: int = 0
    ) -> dict[str, Cells]:
        """The cells of each input among `fields`. Nothing at or after step `known` is usable."""
        framing = self.framing

        def before(stop: np.ndarray, sites: np.ndarray, steps: np.ndarray) -> Cells:
            return Cells(sites, steps, (steps >= self.start) & (steps < stop) & (sites >= 0))

        steps = self._input_steps(origin, member)
        cells = {"inputs": before(known[:, None], site[:, None], steps)}
        if "history" in fields:
            rows = self.row_origins(origin, member)
            stop = (
                np.minimum(np.column_stack([rows[:, 1:], origin]), known[:, None])
                if framing.chained
                else known[:, None]
            )
            span = rows[..., None] + np.arange(-framing.lookback, framing.output_len)
            cells["history"] = before(stop[..., None], site[:, None, None], span)
        if "neighbours" in fields:
            cells["neighbours"] = before(
                known[:, None, None], self.nearest[site][..., None], steps[:, None, -NEIGHBOUR_STEPS:]
            )
        return cells

    def targets(self, site: np.ndarray, origin: np.ndarray, length: int, every_row: bool = False) -> Cells:
        """What is forecast. With `every_row`, the past rows but the first follow the windows as further samples."""
        if every_row:
            rows = self.row_origins(origin)[:, 1:]
            site, origin = np.append(site, site.repeat(rows.shape[1])), np.append(origin, rows)
        steps = origin[:, None] + np.arange(length)
        return Cells(site[:, None], steps, (steps >= self.start) & (origin[:, None] > self.start))

    def labels(self, site: np.ndarray, origin: np.ndarray, fields: Collection[str]) -> dict[str, np.ndarray]:
        """The inputs among `fields` that are known in advance: places and times."""
        past, future = self._input_steps(origin).clip(0), origin[:, None] + np.arange(self.framing.output_len)
        makers = {
            "site": lambda: site,
            "neighbour_sites": lambda: self.nearest[site],
            "inputs_timestamps": lambda: self._fractions(past),
            "targets_timestamps": lambda: self._fractions(future),
            "times": lambda: self._seconds(np.concatenate([past, future], axis=1)),
        }
        return {name: make() for name, make in makers.items() if name in fields}

    def _seconds(self, steps: np.ndarray) -> np.ndarray:
        return self.clock.wall(self.times[steps.ravel()]).astype(np.int64).reshape(steps.shape)

    def _fractions(self, steps: np.ndarray) -> np.ndarray:
        flat = steps.ravel()
        positions = self.clock.calendar(self.times[flat]) if self.calendar is None else self.calendar[flat]
        return (positions / self.clock.sizes).astype(np.float32).reshape(*steps.shape, 2)
