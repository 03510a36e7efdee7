"""The one in-memory form of a data set.

Axes: a *site* is where a sample comes from, a *series* is a column of it. A sensor table is one site with many series.
A station set has a site per station, and its variables are the series.
"""

import hashlib
from dataclasses import dataclass, field

import numpy as np

from sensorcast.data.clock import Clock


@dataclass(frozen=True)
class Stations:
    ids: list[str]
    coordinates: np.ndarray  # (site, 3): latitude, longitude, elevation in metres; NaN where unknown
    spans: np.ndarray  # (site, 2): the first step with an observation, and the step after the last
    official_thresholds: np.ndarray | None = None  # (site, series, PERCENTILES), from percentile.json


@dataclass(frozen=True)
class Summary:
    """Training statistics that a store worked out while it streamed, so that a run need not read it all again."""

    stop: int  # they cover the observed values of steps [0, stop)
    moments: np.ndarray  # (site, 3, series), from `statistics.moments`
    thresholds: np.ndarray  # (site, series, PERCENTILES), from `statistics.percentiles`


@dataclass(frozen=True)
class Panel:
    name: str
    values: np.ndarray  # (site, position, series) float32 in the data's units; a gap holds the file's filler, or NaN
    observed: np.ndarray  # (site, position, series) bool
    times: np.ndarray  # (step,) datetime64[s]
    calendar: np.ndarray  # (step, 2) integers below `clock.sizes`
    clock: Clock
    series: list[str]
    fingerprint: str  # changes when, and only when, the data does
    positions: np.ndarray | None = None  # (step,) where each step lies on axis 1; None when they are the same
    stations: Stations | None = None
    summary: Summary | None = None
    graph: np.ndarray | None = None  # (series, series)
    synthetic: bool = field(default=False, kw_only=True)

    @property
    def steps(self) -> int:
        return len(self.times)

    def block(self, site: int, start: int = 0, stop: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """One site's values and mask over steps [start, stop), each (step, series)."""
        where = slice(start, stop) if self.positions is None else self.positions[start:stop]
        return self.values[site][where], self.observed[site][where]


def fingerprint(*arrays: np.ndarray) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def table_panel(
    name: str,
    values: np.ndarray,
    times: np.ndarray,
    clock: Clock,
    series: list[str],
    calendar: np.ndarray | None = None,
    graph: np.ndarray | None = None,
    synthetic: bool = False,
) -> Panel:
    """A one-site panel from a (step, series) table in which NaN marks a gap."""
    observed = np.isfinite(values)
    values = np.ascontiguousarray(np.where(observed, values, np.nan), dtype=np.float32)
    times = times.astype("datetime64[s]")
    calendar = (clock.calendar(times) if calendar is None else calendar).astype(np.int64)
    mark = fingerprint(values, calendar, times, np.array(series))
    observed = np.ascontiguousarray(observed)
    return Panel(
        name, values[None], observed[None], times, calendar, clock, series, mark, graph=graph, synthetic=synthetic
    )
