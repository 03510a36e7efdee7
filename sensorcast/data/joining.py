"""Laying newer panels over older ones: a run's history, then recent rows, then known inputs for the horizon."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from sensorcast.data.panel import Panel, make_panel
from sensorcast.data.schema import Schema


def with_newcomers(schema: Schema, other: Schema) -> Schema:
    """`schema`, followed by the sites of `other` that it lacks; or, if it names no sites, by such series."""
    if schema.sites:
        known = set(schema.sites)
        new_sites = tuple(site for site in other.sites if site not in known)
        return replace(schema, sites=schema.sites + new_sites) if new_sites else schema
    if other.series == schema.series:
        return schema
    known = set(schema.series)
    new_targets = tuple(target for target in other.targets if target.name not in known)
    return replace(schema, targets=schema.targets + new_targets) if new_targets else schema


def places_of(names: Sequence[str], among: Sequence[str]) -> np.ndarray:
    """Where each of `names` lies in `among`, or -1. With no names, it is the one unnamed site."""
    if names == among:
        return np.arange(max(len(names), 1))
    place = {name: index for index, name in enumerate(among)}
    return np.array([place.get(name, -1) for name in names], int)


class Layer:
    """One panel, seen from the sites and series of `schema` at `times`."""

    def __init__(self, panel: Panel, schema: Schema, times: np.ndarray) -> None:
        self.panel = panel
        self.sites = places_of(schema.sites, panel.schema.sites)
        self.series = places_of(schema.series, panel.series)
        steps = np.searchsorted(panel.times, times).clip(max=panel.steps - 1)
        self.rows = np.flatnonzero(panel.times[steps] == times)  # which of `times` it has
        self.steps = steps[self.rows]

    def _seen_from_schema(self, array: np.ndarray) -> np.ndarray:
        """From (site, ..., series), where an axis that is shared has length 1. What the panel lacks is NaN."""
        for axis, places, own in ((0, self.sites, len(self.panel.values)), (-1, self.series, len(self.panel.series))):
            shared = array.shape[axis] == 1 and (own > 1 or len(places) == 1)
            if not shared and not np.array_equal(places, np.arange(own)):
                absent = np.full_like(array.take([0], axis), np.nan)
                array = np.concatenate([array, absent], axis).take(places, axis)
        return array

    def _at_rows(self, array: np.ndarray) -> np.ndarray:
        return array[:, self.steps if self.panel.positions is None else self.panel.positions[self.steps]]

    def values(self, filled: bool) -> np.ndarray:
        """(site, row, series), NaN in gaps. With `filled`, a file's filled-in values count."""
        values = self._at_rows(self.panel.values)
        if not filled:
            values = np.where(self._at_rows(self.panel.observed), values, np.float32(np.nan))
        return self._seen_from_schema(values)

    def covers(self) -> np.ndarray:
        """(site, row, 1): whether the panel has that site, and has begun there."""
        begun = self.steps >= self.panel.spans[self.sites, :1]
        return (begun & (self.sites >= 0)[:, None])[..., None]

    def input(self, name: str) -> np.ndarray:
        return self._seen_from_schema(self._at_rows(self.panel.inputs[name]))

    def static(self, name: str) -> np.ndarray:
        return self._seen_from_schema(self.panel.static[name])


def joined_values(layers: Sequence[Layer], shape: tuple[int, int, int], filled: bool, keep_gaps: bool) -> np.ndarray:
    """(site, time, series). A later layer's value wins. With `keep_gaps`, so does its gap."""
    values = np.full(shape, np.nan, np.float32)
    for index, layer in enumerate(layers):
        newer = layer.values(filled)
        if index:
            wins = layer.covers() if keep_gaps else ~np.isnan(newer)
            newer = np.where(wins, newer, values[:, layer.rows])
        values[:, layer.rows] = newer
    return values


def _widened(array: np.ndarray, other: np.ndarray) -> np.ndarray:
    """A copy of `array` with an axis of sites, and one of series, wherever `other` has one."""
    sites, series = max(array.shape[0], other.shape[0]), max(array.shape[-1], other.shape[-1])
    return np.broadcast_to(array, (sites, *array.shape[1:-1], series)).copy()


def joined_inputs(layers: Sequence[Layer], schema: Schema, steps: int) -> dict[str, np.ndarray]:
    """As `Panel.inputs`. A later layer's value wins, and its gap does not."""
    found = {}
    for variable in schema.inputs:
        values = np.full((1, steps, 1), np.nan, np.float32)
        for layer in layers:
            if variable.name in layer.panel.inputs:
                newer = layer.input(variable.name)
                values = _widened(values, newer)
                values[:, layer.rows] = np.where(np.isnan(newer), values[:, layer.rows], newer)
        found[variable.name] = values
    return found


def joined_static(layers: Sequence[Layer], schema: Schema) -> Mapping[str, np.ndarray]:
    """As `Panel.static`. The earliest value stays, since it is the one that the run learned with."""
    found = {}
    for variable in schema.static:
        values = np.full((1, 1), np.nan)
        for layer in layers:
            if variable.name in layer.panel.static:
                values = np.where(np.isnan(values), layer.static(variable.name), values)
        found[variable.name] = values
    return found


def joined_panel(panels: Sequence[Panel], schema: Schema, filled: bool) -> Panel:
    """Every step from the first of `panels` to the last, for the sites and series of `schema`. No value is lost."""
    first = min(panel.times[0] for panel in panels)
    last = max(panel.times[-1] for panel in panels)
    times = schema.clock.between(first, last)
    layers = [Layer(panel, schema, times) for panel in panels]
    shape = (max(len(schema.sites), 1), len(times), len(schema.series))
    values = joined_values(layers, shape, filled, keep_gaps=False) + schema.levels
    inputs = joined_inputs(layers, schema, len(times))
    return make_panel(
        panels[0].name,
        schema,
        times,
        values,
        inputs=inputs,
        static=joined_static(layers, schema),
        graph=panels[0].graph,
    )
