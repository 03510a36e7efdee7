"""The one in-memory form of a data set. Its schema says what it holds."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from sensorcast.data.clock import Clock
from sensorcast.data.schema import COORDINATES, Schema, Variable


@dataclass(frozen=True)
class Summary:
    """Training statistics that a store worked out while it streamed, so that a run need not read it all again."""

    stop: int  # they cover the observed values of steps [0, stop)
    moments: np.ndarray  # (site, 3, series), from `statistics.moments`
    thresholds: np.ndarray  # (site, series, PERCENTILES), from `statistics.percentiles`


@dataclass(frozen=True, kw_only=True)
class Panel:
    """An axis of `inputs` or `static` has length 1 where all sites, or all series, share the values."""

    name: str
    schema: Schema
    times: np.ndarray  # (step,) datetime64[s]
    calendar: np.ndarray  # (step, 2) integers below `clock.sizes`
    values: np.ndarray  # (site, position, series) float32, less each series' level. A gap holds a filler, or NaN
    observed: np.ndarray  # (site, position, series) bool
    spans: np.ndarray  # (site, 2): the first step that windows may read, and the step after the last
    fingerprint: str  # changes when, and only when, the data does
    inputs: Mapping[str, np.ndarray] = field(default_factory=dict)  # (site, position, series) float32, NaN in gaps
    static: Mapping[str, np.ndarray] = field(default_factory=dict)  # (site, series) float64, NaN where unknown
    positions: np.ndarray | None = None  # (step,) where each step lies in `values`; None when they are the same
    graph: np.ndarray | None = None  # (series, series)
    summary: Summary | None = None
    official_thresholds: np.ndarray | None = None  # (site, series, PERCENTILES), from WEATHER-5K's percentile.json
    synthetic: bool = False

    @property
    def steps(self) -> int:
        return len(self.times)

    @property
    def clock(self) -> Clock:
        return self.schema.clock

    @property
    def series(self) -> list[str]:
        return self.schema.series

    @property
    def coordinates(self) -> np.ndarray:
        """(site, 3) for named sites, or else (series, 3): latitude, longitude and elevation, NaN where unknown."""
        count = len(self.schema.sites or self.series)
        columns = [self.static.get(name, np.array(np.nan)).ravel() for name in COORDINATES]
        return np.stack([np.broadcast_to(column, count) for column in columns], axis=1)

    def block(self, site: int, start: int = 0, stop: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """One site's values and mask over steps [start, stop), each (step, series)."""
        where = self.between(start, stop)
        if isinstance(where, slice):
            return self.values[site][where], self.observed[site][where]
        return self.values[site].take(where, 0), self.observed[site].take(where, 0)  # four times as fast as indexing

    def between(self, start: int = 0, stop: int | None = None) -> slice | np.ndarray:
        """The positions of steps [start, stop)."""
        return slice(start, stop) if self.positions is None else self.positions[start:stop]

    def measured(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """(site, step, series) values over steps [start, stop), less their levels, with NaN wherever not observed."""
        where = self.between(start, stop)
        return np.where(self.observed[:, where], self.values[:, where], np.float32(np.nan))

    @property
    def end(self) -> int:
        """The step after the last value of any target. Later steps hold only known inputs."""
        last = int(self.spans[:, 1].max())
        if self.schema.sites or self.block(0, last - 1, last)[1].any():
            return last
        return int(observed_spans(self.block(0)[1][None])[0, 1])


def fingerprint(*arrays: np.ndarray) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def site_coordinates(coordinates: np.ndarray) -> dict[str, np.ndarray]:
    """(site, 3) coordinates as static values."""
    return {name: coordinates[:, [column]] for column, name in enumerate(COORDINATES)}


def make_panel(
    name: str,
    schema: Schema,
    times: np.ndarray,
    values: np.ndarray,
    *,
    inputs: Mapping[str, np.ndarray] | None = None,
    static: Mapping[str, np.ndarray] | None = None,
    calendar: np.ndarray | None = None,
    graph: np.ndarray | None = None,
    synthetic: bool = False,
) -> Panel:
    """A panel from (site, step, series) `values` in the data's units, with NaN in gaps.

    The schema's levels are taken off here, so give float64 where any is not 0. The other arguments are as in `Panel`.
    """
    observed = np.ascontiguousarray(np.isfinite(values))
    differences = values - schema.levels if schema.levels.any() else values
    stored = np.ascontiguousarray(np.where(observed, differences, np.nan), dtype=np.float32)
    times = times.astype("datetime64[s]")
    calendar = (schema.clock.calendar(times) if calendar is None else calendar).astype(np.int64)
    inputs = {key: np.ascontiguousarray(array, np.float32) for key, array in (inputs or {}).items()}
    static = dict(static or {})
    # A plain table is known by these four alone, which stored runs and prepared folders rely on.
    contents = [stored if schema.sites else stored[0], calendar, times, np.array(schema.series)]
    if schema.sites or inputs or static or schema.holidays or schema.levels.any():
        roles = [(variable.name, variable.role, variable.categories) for variable in (*schema.inputs, *schema.static)]
        labels = np.array(repr([schema.sites, schema.holidays, roles]))
        contents += [labels, schema.levels, *inputs.values(), *static.values()]
    return Panel(
        name=name,
        schema=schema,
        times=times,
        calendar=calendar,
        values=stored,
        observed=observed,
        spans=observed_spans(observed) if schema.sites else np.array([[0, len(times)]]),
        fingerprint=fingerprint(*contents),
        inputs=inputs,
        static=static,
        graph=graph,
        synthetic=synthetic,
    )


def observed_spans(observed: np.ndarray) -> np.ndarray:
    """(site, 2) from a (site, step, series) mask: the first step with a value and the one after the last, or zeros."""
    observed = np.asarray(observed.any(axis=2))
    first = observed.argmax(axis=1)
    stop = observed.shape[1] - observed[:, ::-1].argmax(axis=1)
    return np.where(observed.any(axis=1, keepdims=True), np.stack([first, stop], axis=1), 0)


def table_panel(
    name: str,
    values: np.ndarray,
    times: np.ndarray,
    clock: Clock,
    series: Sequence[str],
    calendar: np.ndarray | None = None,
    graph: np.ndarray | None = None,
    synthetic: bool = False,
) -> Panel:
    """A one-site panel with no inputs, from a (step, series) table in which NaN marks a gap."""
    schema = Schema(clock, tuple(Variable(one) for one in series))
    return make_panel(name, schema, times, values[None], calendar=calendar, graph=graph, synthetic=synthetic)
