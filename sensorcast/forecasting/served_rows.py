"""An exported model that takes rows as they stand in a table, and cuts its windows itself.

`Windows` in `data/windows.py` is the NumPy twin of this. Tests hold the two together, through `predict`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sensorcast.data.clock import DAY
from sensorcast.data.inputs import ROLE_OF_FIELD
from sensorcast.data.schema import Role, Variable
from sensorcast.data.windows import NEIGHBOUR_STEPS
from sensorcast.forecasting.almanac import Almanac
from sensorcast.forecasting.served import Served, input_names
from sensorcast.forecasting.situation import Situation

EXAMPLE_ROWS = 5
# A graph cannot raise an error, but it can look past the end of a table, and ONNX Runtime then names the node that did.
# Each such table holds one of these numbers, by which the node is found and given its message as a name.
REFUSALS = {
    900_001: "A time falls between the model's steps. Give local times, in seconds from 1970",
    900_002: "No row has a value within the origins that the metadata lists. If they have run out, export again",
    900_003: "The rows are fewer than the look-back. Give as many as the metadata's rows says",
    900_004: "A known input is absent over the horizon. Give it in later rows, with NaN as their values",
}
OFF_THE_GRID, OUT_OF_SPAN, TOO_FEW_ROWS, NO_FUTURE = REFUSALS


def _refuse_if(fault: Tensor, refusal: int) -> Tensor:
    """Zero, unless there is a `fault`. It must be added to something that is used."""
    return torch.tensor([refusal]).index_select(0, fault.long().reshape(1))[0] - refusal


@dataclass(frozen=True)
class Feed:
    """One input of the graph. Its axes are the rows, and then those of sites and of series unless it shares them."""

    name: str
    variables: Sequence[Variable]  # the targets, or one input
    sizes: tuple[int, int]  # of its sites and series
    axes: dict[str, int]

    def example(self) -> Tensor:
        return torch.zeros(EXAMPLE_ROWS, *self.axes.values(), dtype=torch.float64)

    def described(self) -> dict[str, Any]:
        """For the file's metadata."""
        categories = self.variables[0].categories
        return {"axes": ["row", *self.axes]} | ({"categories": list(categories)} if categories else {})

    def with_gaps(self, given: Tensor) -> Tensor:
        """(site, row, series), with NaN for the numbers that stand for a gap, and in one more row at the end."""
        values = given.reshape(-1, *self.sizes).transpose(0, 1)
        markers = np.full((max(len(one.markers) for one in self.variables), len(self.variables)), np.nan)
        for place, variable in enumerate(self.variables):
            markers[: len(variable.markers), place] = variable.markers
        for marker in torch.from_numpy(markers):
            values = torch.where(values == marker, torch.nan, values)
        return torch.cat([values, torch.full((self.sizes[0], 1, self.sizes[1]), torch.nan, dtype=values.dtype)], dim=1)


def feeds_of(example: Situation, roles: set[Role]) -> list[Feed]:
    """The targets of `example`, and then its inputs that have one of `roles`."""
    schema = example.schema
    sizes = (example.sites, len(schema.series))
    axes = {"station": sizes[0], "series": sizes[1]} if schema.sites else {"series": sizes[1]}
    feeds = [Feed("values", schema.targets, sizes, axes)]
    for variable in schema.inputs:
        sites, _, series = example.panel.inputs[variable.name].shape
        own_axes = {axis: size for axis, size in (("station", sites), ("series", series)) if size > 1}
        if variable.role in roles:
            feeds.append(Feed(f"{variable.role}:{variable.name}", [variable], (sites, series), own_axes))
    return feeds


class Record:
    """The given rows, which lie at `steps`. It reads from `reach` steps before `origin` to `horizon` after."""

    def __init__(self, steps: Tensor, origin: Tensor, reach: int, horizon: int) -> None:
        self.origin = origin
        self.first = origin - reach
        self.length = reach + horizon
        rows = torch.ones_like(steps).cumsum(0) - 1
        # Place 0 takes the rows that are not read. A step with no row gets -1, which is the row of gaps.
        self.row_at = torch.full((1 + self.length,), -1).scatter(0, self._places(steps), rows)

    def _places(self, steps: Tensor) -> Tensor:
        places = steps - self.first + 1
        return torch.where((places > 0) & (places <= self.length), places, 0)

    def read(self, table: Tensor, steps: Tensor, stop: Tensor) -> Tensor:
        """(site, *steps, series) from a (site, row, series) `table`, with NaN from `stop` on."""
        places = self._places(steps)
        return table[:, torch.where((places > 0) & (steps < stop), self.row_at[places], -1)]


class ServedRows(nn.Module):
    """`served`, for all sites at the step after the last value.

    Args:
        served: The model.
        example: Any situation of the run's own series and sites.
        almanac: Covers every step that a forecast may read.
        oldest_step: Where the run's data began in `almanac`. No look-back need reach further.
        ever_closed: Whether some times of the week have no rows, so that the horizon's last steps may have none.
    """

    def __init__(
        self, served: Served, example: Situation, almanac: Almanac, oldest_step: int, ever_closed: bool
    ) -> None:
        super().__init__()
        self.served = served
        self.almanac = almanac
        self.oldest_step = oldest_step
        self.ever_closed = ever_closed
        self.schema = example.schema
        self.framing = example.framing
        self.reach = self.framing.reach(self.schema.clock)
        self.fields = input_names(served.member)
        self.feeds = feeds_of(example, {ROLE_OF_FIELD[name] for name in self.fields if name in ROLE_OF_FIELD})
        self.sites = example.sites
        if {"neighbours", "neighbour_sites"} & set(self.fields):
            self.nearest = torch.from_numpy(example.windows.nearest)

    def example(self) -> dict[str, Tensor]:
        """Inputs of the right types and shapes."""
        return {"times": torch.arange(EXAMPLE_ROWS)} | {feed.name: feed.example() for feed in self.feeds}

    def _record(self, wall: Tensor, values: Tensor) -> Record:
        almanac = self.almanac
        horizon = self.framing.output_len
        steps, on_grid = almanac.steps_of(wall)
        covered = almanac.covers(wall)
        steps = torch.where(covered, steps, torch.where(wall < almanac.ends[0], -1, almanac.steps))
        has_value = (~values[:, :-1].isnan()).any(2).any(0)
        origin = torch.where(has_value, steps, -1).amax(0) + 1
        origin = origin + _refuse_if((covered & ~on_grid).any(), OFF_THE_GRID)
        origin = origin + _refuse_if((origin < self.reach) | (origin + horizon > almanac.steps), OUT_OF_SPAN)
        first_needed = (origin - self.framing.lookback).clamp(min=self.oldest_step)
        origin = origin + _refuse_if(steps.amin(0) > first_needed, TOO_FEW_ROWS)
        if any(feed.variables[0].role == "known" for feed in self.feeds) and not self.ever_closed:
            origin = origin + _refuse_if(steps.amax(0) < origin + horizon - 1, NO_FUTURE)
        return Record(steps, origin, self.reach, horizon)

    def _lookback_steps(self, origin: Tensor) -> Tensor:
        origins = origin.reshape(1)
        if self.framing.stacked:
            origins = torch.cat([self.almanac.counterparts(origins)[0], origins])
        return (origins[:, None] + torch.arange(-self.framing.lookback, 0)).flatten()

    def _row_steps(self, origin: Tensor, first_offset: int) -> Tensor:
        """(row, offset): the counterparts of the steps from `first_offset` to the horizon's end."""
        offsets = torch.arange(first_offset, self.framing.output_len)
        clock = self.schema.clock
        if self.framing.local_clock and clock.zone is not None and clock.seconds < DAY:
            return self.almanac.counterparts(origin + offsets).transpose(0, 1)
        return self.almanac.counterparts(origin.reshape(1)).transpose(0, 1) + offsets

    def _measured(self, record: Record, values: Tensor, lookback: Tensor) -> dict[str, Tensor]:
        origin = record.origin
        found = {"inputs": record.read(values, lookback, origin)}
        if "history" in self.fields:
            stop = origin
            if self.framing.chained:
                next_origins = torch.cat([self.almanac.counterparts(origin.reshape(1))[0, 1:], origin.reshape(1)])
                stop = torch.minimum(next_origins, origin)[:, None]
            found["history"] = record.read(values, self._row_steps(origin, -self.framing.lookback), stop)
        if "neighbours" in self.fields:
            recent = found["inputs"][:, -NEIGHBOUR_STEPS:][self.nearest.clamp(min=0)]
            found["neighbours"] = torch.where(self.nearest[..., None, None] >= 0, recent, torch.nan)
        return found

    def _inputs(self, name: str, record: Record, tables: list[Tensor]) -> Tensor:
        """(site, ..., series, input) for the field `name`. `tables` go with the feeds."""
        role = ROLE_OF_FIELD[name]
        horizon = self.framing.output_len if role == "known" else 0
        if name == "known_history":
            steps = self._row_steps(record.origin, 0)
        else:
            steps = record.origin + torch.arange(-self.framing.lookback, horizon)
        own = [table for feed, table in zip(self.feeds, tables, strict=True) if feed.variables[0].role == role]
        columns = [record.read(table.float(), steps, record.origin + horizon) for table in own]
        if role == "known" and self.schema.holidays:
            columns += self.almanac.holidays(steps)[None, ..., None, :].unbind(-1)
        shape = (self.sites, *steps.shape, len(self.schema.series))
        return torch.stack([column.expand(shape) for column in columns], dim=-1)

    def _labels(self, lookback: Tensor, horizon: Tensor) -> dict[str, Tensor]:
        def for_each_site(one: Tensor) -> Tensor:
            return one.expand(self.sites, *one.shape)

        makers = {
            "site": lambda: torch.arange(self.sites),
            "neighbour_sites": lambda: self.nearest,
            "inputs_timestamps": lambda: for_each_site(self.almanac.fractions(lookback)),
            "targets_timestamps": lambda: for_each_site(self.almanac.fractions(horizon)),
            "times": lambda: for_each_site(self.almanac.wall(torch.cat([lookback, horizon]))),
        }
        return {name: make() for name, make in makers.items() if name in self.fields}

    def _lacks_a_known_input(self, known: Tensor) -> Tensor:
        ahead = known[:, -self.framing.output_len :].flatten(0, 2)
        return (~ahead.isnan()).any(0).logical_not().any()

    def forward(self, given: dict[str, Tensor]) -> dict[str, Tensor]:
        """`forecast` is (lead, series) or (lead, station, series), and `quantiles` has an axis of levels before those.

        `given` holds what `example` does.
        """
        tables = [feed.with_gaps(given[feed.name]) for feed in self.feeds]
        values = tables[0] if self.schema.levels.any() else tables[0].float()
        record = self._record(given["times"], values)
        lookback = self._lookback_steps(record.origin)
        horizon = record.origin + torch.arange(self.framing.output_len)
        windows = self._measured(record, values, lookback)
        own = [windows[name].flatten(1, -2) for name in ("inputs", "history") if name in windows]
        has_values = (~torch.cat(own, dim=1).isnan()).any(1)  # (site, series)
        windows |= {name: self._inputs(name, record, tables) for name in self.fields if name in ROLE_OF_FIELD}
        if "known" in windows and not self.ever_closed:
            has_values = has_values & (_refuse_if(self._lacks_a_known_input(windows["known"]), NO_FUTURE) == 0)

        found = {}
        for name, by_site in self.served(windows | self._labels(lookback, horizon)).items():
            forecast = torch.where(has_values, by_site.movedim(0, -2), torch.nan)
            found[name] = forecast if self.schema.sites else forecast.squeeze(-2)
        return found | {"forecast_times": self.almanac.wall(horizon)}
