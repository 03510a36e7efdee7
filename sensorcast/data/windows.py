"""Which cells of a record a forecast may read. Training, scoring and `predict` all ask here, so none can see more."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sensorcast.data.clock import DAY, Clock
from sensorcast.data.folding import PERIODS, counterparts

EARTH_KM = 6371.0
NEIGHBOUR_KM = 500.0  # farther stations say little about the next days
NEIGHBOUR_STEPS = 12  # and only their last hours are read
SPARE_SHARE, SPARE_STEPS = 0.01, 12  # room in a forecast's reach for leap days, short months and changes of clocks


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
    local_clock: bool = False  # every step of a past row is aligned on the local clock, not only its origin
    floor: bool = False  # a series that has never been negative is not forecast below zero

    @property
    def input_len(self) -> int:
        past_rows = sum(self.fold.values()) if self.stacked else 0
        return self.lookback * (1 + past_rows)

    def reach(self, clock: Clock) -> int:
        """Steps before an origin that a forecast may read."""
        if not self.fold:
            return self.lookback
        seconds = max(PERIODS[period] * rows for period, rows in self.fold.items())
        return self.lookback + math.ceil((1 + SPARE_SHARE) * seconds / clock.seconds) + SPARE_STEPS


class Cells(NamedTuple):
    """Places in a record. The three arrays broadcast together, and the series axis follows theirs."""

    site: np.ndarray
    step: np.ndarray
    usable: np.ndarray


def nearest_places(
    coordinates: np.ndarray, count: int, reach_km: float = math.inf, candidates: int | None = None
) -> np.ndarray:
    """(place, count): the nearest others among the first `candidates`, and -1 where too few are within reach."""
    from scipy.spatial import KDTree

    table = np.full((len(coordinates), count), -1)
    placed = np.flatnonzero(np.isfinite(coordinates[:, :2]).all(axis=1))
    among = placed[placed < (candidates or len(coordinates))]
    if len(among):
        north, east = np.radians(coordinates[placed, :2]).T
        points = EARTH_KM * np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], 1)
        found = KDTree(points[: len(among)]).query(points, count + 1, distance_upper_bound=reach_km)[1]
        found = np.append(among, -1)[found.reshape(len(placed), -1)]
        itself_last = np.argsort(found == placed[:, None], axis=1, kind="stable")
        table[placed] = np.take_along_axis(found, itself_last, axis=1)[:, :-1]
    return table


class Windows:
    """The windows of one record. Nothing before step `start` is usable, and no origin comes before `first_origin`.

    If `fitted_sites` is given, the sites after that many are new, and are nobody's neighbours.
    """

    def __init__(
        self,
        framing: Framing,
        times: np.ndarray,
        clock: Clock,
        calendar: np.ndarray | None = None,
        coordinates: np.ndarray | None = None,
        start: int = 0,
        first_origin: int = 0,
        fitted_sites: int | None = None,
    ) -> None:
        self.framing = framing
        self.times = times
        self.clock = clock
        self.calendar = calendar
        self.coordinates = coordinates
        self.start = start
        self.fitted_sites = fitted_sites
        self._first_aligned = max(0, first_origin - framing.lookback)
        self._counterparts: dict[int, np.ndarray] = {}

    def row_origins(self, origin: np.ndarray, member: int = 0) -> np.ndarray:
        """(..., row): each step's counterpart in each past period. Member k skips the latest k periods."""
        if member not in self._counterparts:
            tables = [
                counterparts(self.times, self.clock, period, np.arange(rows, 0, -1) + member, self._first_aligned)
                for period, rows in self.framing.fold.items()
            ]
            self._counterparts[member] = np.concatenate(tables, axis=1)
        return self._counterparts[member][origin - self._first_aligned]

    @cached_property
    def nearest(self) -> np.ndarray:
        assert self.coordinates is not None
        return nearest_places(self.coordinates, self.framing.neighbours, NEIGHBOUR_KM, self.fitted_sites)

    def _input_steps(self, origin: np.ndarray, member: int = 0) -> np.ndarray:
        origins = origin[:, None]
        if self.framing.stacked:
            origins = np.concatenate([self.row_origins(origin, member), origins], axis=1)
        return (origins[..., None] + np.arange(-self.framing.lookback, 0)).reshape(len(origin), -1)

    def _row_steps(self, origin: np.ndarray, offsets: np.ndarray, member: int) -> np.ndarray:
        """(window, row, offset): the counterparts of the steps at `offsets` from each origin."""
        clocks_change = self.clock.zone is not None and self.clock.seconds < DAY
        if self.framing.local_clock and clocks_change:
            steps = (origin[:, None] + offsets).clip(0, len(self.times) - 1)
            return np.ascontiguousarray(self.row_origins(steps, member).transpose(0, 2, 1))
        return self.row_origins(origin, member)[..., None] + offsets

    def _before(self, stop: np.ndarray, sites: np.ndarray, steps: np.ndarray) -> Cells:
        return Cells(sites, steps, (steps >= self.start) & (steps < stop))

    def cells(
        self, site: np.ndarray, origin: np.ndarray, fields: Collection[str], known: np.ndarray, member: int = 0
    ) -> dict[str, Cells]:
        """The targets' cells for each of `fields`. Nothing at or after step `known` is usable."""
        framing = self.framing
        steps = self._input_steps(origin, member)
        cells = {"inputs": self._before(known[:, None], site[:, None], steps)}
        if "history" in fields:
            stop = known[:, None]
            if framing.chained:
                next_origins = np.column_stack([self.row_origins(origin, member)[:, 1:], origin])
                stop = np.minimum(next_origins, stop)
            span = self._row_steps(origin, np.arange(-framing.lookback, framing.output_len), member)
            cells["history"] = self._before(stop[..., None], site[:, None, None], span)
        if "neighbours" in fields:
            others = self.nearest[site][..., None]
            recent = self._before(known[:, None, None], others, steps[:, None, -NEIGHBOUR_STEPS:])
            cells["neighbours"] = recent._replace(usable=recent.usable & (others >= 0))
        return cells

    def input_cells(
        self, site: np.ndarray, origin: np.ndarray, fields: Collection[str], known: np.ndarray, member: int = 0
    ) -> dict[str, Cells]:
        """The inputs' cells for each of `fields`. Past inputs stop at step `known`, and known ones at the horizon."""
        lookback, output_len = self.framing.lookback, self.framing.output_len
        horizon_end = origin + output_len
        cells = {}
        if "past" in fields:
            cells["past"] = self._before(known[:, None], site[:, None], origin[:, None] + np.arange(-lookback, 0))
        if "known" in fields:
            steps = origin[:, None] + np.arange(-lookback, output_len)
            cells["known"] = self._before(horizon_end[:, None], site[:, None], steps)
        if "known_history" in fields:
            steps = self._row_steps(origin, np.arange(output_len), member)
            cells["known_history"] = self._before(horizon_end[:, None, None], site[:, None, None], steps)
        return cells

    def targets(self, site: np.ndarray, origin: np.ndarray, length: int, every_row: bool = False) -> Cells:
        """What is forecast. With `every_row`, the past rows but the first follow the windows as further samples."""
        if every_row:
            rows = self.row_origins(origin)[:, 1:]
            site = np.append(site, site.repeat(rows.shape[1]))
            origin = np.append(origin, rows)
        steps = origin[:, None] + np.arange(length)
        return Cells(site[:, None], steps, (steps >= self.start) & (origin[:, None] > self.start))

    def labels(self, site: np.ndarray, origin: np.ndarray, fields: Collection[str]) -> dict[str, np.ndarray]:
        """The places and times among `fields`, which are known in advance."""
        past = self._input_steps(origin).clip(0)
        # In training, a horizon may run past the record. Those steps have no targets.
        future = (origin[:, None] + np.arange(self.framing.output_len)).clip(max=len(self.times) - 1)
        makers = {
            "site": lambda: site,
            "neighbour_sites": lambda: self.nearest[site],
            "coordinates": lambda: self._places(site),
            "neighbour_coordinates": lambda: self._places(self.nearest[site]),
            "inputs_timestamps": lambda: self._fractions(past),
            "targets_timestamps": lambda: self._fractions(future),
            "times": lambda: self._seconds(np.concatenate([past, future], axis=1)),
        }
        return {name: make() for name, make in makers.items() if name in fields}

    def _places(self, sites: np.ndarray) -> np.ndarray:
        assert self.coordinates is not None
        return self.coordinates[sites].astype(np.float32)

    @cached_property
    def _wall_seconds(self) -> np.ndarray:
        return self.clock.wall(self.times).astype(np.int64)

    def _seconds(self, steps: np.ndarray) -> np.ndarray:
        return self._wall_seconds[steps]

    def _fractions(self, steps: np.ndarray) -> np.ndarray:
        flat = steps.ravel()
        positions = self.clock.calendar(self.times[flat]) if self.calendar is None else self.calendar[flat]
        return (positions / self.clock.sizes).astype(np.float32).reshape(*steps.shape, 2)
