"""A panel's known, past and static inputs, scaled once and gathered for each batch."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from sensorcast.data.holidays import holiday_inputs
from sensorcast.data.panel import Panel
from sensorcast.data.schema import Role
from sensorcast.data.statistics import Scaling
from sensorcast.data.windows import Cells

ROLE_OF_FIELD: dict[str, Role] = {"known": "known", "known_history": "known", "past": "past"}


def _scaled(values: np.ndarray, scaling: Scaling) -> np.ndarray:
    return np.ascontiguousarray((values - scaling.mean) / scaling.std, np.float32)


class Inputs:
    """Gathered values have NaN in gaps, and end in the axes (series, input). Shared ones have one series."""

    def __init__(self, panel: Panel, scalings: Mapping[str, Scaling]) -> None:
        self.panel = panel
        self.scalings = scalings
        self._tables: dict[str, list[np.ndarray]] = {}

    def tables(self, role: Role) -> list[np.ndarray]:
        """(site, position, series) for each input of a role."""
        if role not in self._tables:
            variables = self.panel.schema.inputs_of(role)
            self._tables[role] = [_scaled(self.panel.inputs[one.name], self.scalings[one.name]) for one in variables]
        return self._tables[role]

    @cached_property
    def holidays(self) -> list[np.ndarray]:
        """(step, 1) each."""
        panel = self.panel
        if panel.schema.holidays is None:
            return []
        return [days[:, None] for days in holiday_inputs(panel.schema.holidays, panel.times, panel.clock).values()]

    def gather(self, role: Role, cells: Cells, position: np.ndarray, series: np.ndarray | None) -> np.ndarray:
        """The inputs at `cells`, which lie at `position`, for all series or for each window's own `series`."""
        columns = []
        for table in self.tables(role):
            sites, positions, width = table.shape
            rows = position + cells.site * positions if sites > 1 else position
            if series is None or width == 1:
                columns.append(table.reshape(-1, width).take(rows, axis=0))
            else:
                columns.append(table.take(rows[..., None] * width + across_steps(series, rows.ndim)))
        if role == "known":  # holidays are the last of them
            columns += [days.take(cells.step, axis=0, mode="clip") for days in self.holidays]
        if not columns:
            return np.zeros((*position.shape, 1, 0), np.float32)
        found = np.stack(np.broadcast_arrays(*columns), axis=-1)
        found[~cells.usable] = np.nan
        return found

    def static(self, site: np.ndarray, series: np.ndarray) -> np.ndarray:
        """(window, series, variable) for each window's `site` and its (window, series) `series`."""
        panel = self.panel
        found = np.empty((*series.shape, len(panel.schema.attributes)), np.float32)
        for place, variable in enumerate(panel.schema.attributes):
            scaled = _scaled(panel.static[variable.name], self.scalings[variable.name])
            found[..., place] = np.broadcast_to(scaled, (len(panel.values), len(panel.series)))[site[:, None], series]
        return found


def across_steps(series: np.ndarray, axes: int) -> np.ndarray:
    """(window, ...) `series`, with room between for the other axes of an array that has `axes` of them."""
    return series.reshape(len(series), *[1] * (axes - 1), *series.shape[1:])
