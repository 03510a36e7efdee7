"""All that is known at a forecast's origin, as a panel: the run's history, with the newer rows laid over it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from sensorcast.data.batches import Batches
from sensorcast.data.joining import Layer, joined_inputs, joined_static, joined_values
from sensorcast.data.panel import Panel
from sensorcast.data.profile import NEVER, Profile, input_scaling, padded
from sensorcast.data.schema import Schema
from sensorcast.data.statistics import Scaling, own_scaling
from sensorcast.data.windows import Windows
from sensorcast.forecasting.times import in_words
from sensorcast.runs import Run


@dataclass(frozen=True)
class Sources:
    """What a forecast is made from."""

    history: Panel
    recent: Panel | None
    future: Panel | None
    origin: np.datetime64  # the first step to forecast

    @property
    def panels(self) -> list[Panel]:
        return [panel for panel in (self.history, self.recent, self.future) if panel is not None]


class Situation:
    """Its panel holds only the steps that are read, which for a long reach are few of them.

    Args:
        run: The run, whose series and sites come first in `schema`. Any after them are new.
        profile: The run's.
        schema: What is to be forecast.
        sources: The rows, and the origin.
        fields: What the model asks for.
        steps_back: How far before the origin each earlier forecast lies that is wanted too.
    """

    def __init__(
        self,
        run: Run,
        profile: Profile,
        schema: Schema,
        sources: Sources,
        fields: Collection[str],
        steps_back: Sequence[int] = (),
    ) -> None:
        self.run = run
        self.schema = schema
        self.sources = sources
        self.fields = fields
        self.framing = run.framing
        self.step = self.framing.reach(run.clock) + max(steps_back, default=0)
        self.earlier_steps = self.step - np.array(steps_back, int)
        self.times = run.clock.around(sources.origin, self.step + 1, self.framing.output_len - 1)
        self.static = joined_static([Layer(panel, schema, self.times[:0]) for panel in sources.panels], schema)
        self.panel = self._panel()
        self.profile = self._profile(profile)

    @property
    def horizon(self) -> np.ndarray:
        return self.times[self.step :]

    @property
    def origin_in_words(self) -> str:
        return in_words(self.sources.origin, self.run.clock)

    @property
    def sites(self) -> int:
        return max(len(self.schema.sites), 1)

    @cached_property
    def windows(self) -> Windows:
        first_origin = self.earlier_steps.min(initial=self.step)
        places = None
        if self.schema.sites:
            places = replace(self.sources.history, schema=self.schema, static=self.static).coordinates
        fitted_sites = len(self.run.schema.sites)
        return Windows(self.framing, self.times, self.run.clock, None, places, 0, first_origin, fitted_sites)

    def _steps_read(self) -> np.ndarray:
        origins = np.append(self.earlier_steps, self.step)
        site = np.zeros(len(origins), int)
        fields = set(self.fields) - {"neighbours"} | {"known"}  # the last is each window's whole length
        cells = self.windows.cells(site, origins, fields, origins)
        cells |= self.windows.input_cells(site, origins, fields, origins)
        read = np.zeros(len(self.times), bool)
        for where in cells.values():
            read[where.step[where.usable]] = True
        return np.flatnonzero(read)

    def _panel(self) -> Panel:
        steps = self._steps_read()
        times = np.append(self.times[steps], np.datetime64("NaT", "s"))  # the last position stays empty
        positions = np.full(len(self.times), len(steps))
        positions[steps] = np.arange(len(steps))
        layers = [Layer(panel, self.schema, times) for panel in self.sources.panels]
        measured = [layer for layer in layers if layer.panel is not self.sources.future]
        shape = (self.sites, len(times), len(self.schema.series))
        values = joined_values(measured, shape, self.framing.filled, keep_gaps=True)
        inputs = joined_inputs(layers, self.schema, len(times))
        # Windows read nothing measured from the origin on. Neither may the statistics of a new series.
        unknown = positions[self.step]
        values[:, unknown:] = np.nan
        for variable in self.schema.inputs_of("past"):
            inputs[variable.name][:, unknown:] = np.nan
        return Panel(
            name=self.sources.history.name,
            schema=self.schema,
            times=self.times,
            calendar=np.zeros((0, 2), int),  # `windows` works out the few positions that it needs
            values=values,
            observed=np.isfinite(values),
            spans=np.tile([0, self.step], (self.sites, 1)),
            fingerprint="",
            inputs=inputs,
            static=self.static,
            positions=positions,
        )

    @property
    def new_series(self) -> slice:
        return slice(len(self.run.series), len(self.schema.series))

    @cached_property
    def scaling(self) -> Scaling:
        """A new series is scaled by its own values."""
        if self.new_series.start == self.new_series.stop:
            return self.run.scaling
        own = own_scaling(self.panel.values[..., self.new_series])
        return _followed_by(self.run.scaling, Scaling(own.mean + self.schema.levels[self.new_series], own.std))

    def _profile(self, fitted: Profile) -> Profile:
        panel, series = self.panel, len(self.schema.series)
        scalings = dict(fitted.scalings)
        for variable in self.schema.inputs:
            if 1 < len(scalings[variable.name].mean) < series:
                values = panel.inputs[variable.name]
                values = np.broadcast_to(values, (*values.shape[:2], series))[..., self.new_series]
                scalings[variable.name] = _followed_by(scalings[variable.name], input_scaling(variable, values))
        first_negative = None
        if fitted.first_negative is not None:
            first_negative = padded(fitted.first_negative, (self.sites, series), NEVER)
            negative = (panel.values < (-self.schema.levels).astype(np.float32)).any(axis=1)
            first_negative[negative] = np.iinfo(np.int64).min
        nearby = None if fitted.nearby is None else padded(fitted.nearby, (series, fitted.nearby.shape[1]), -1)
        return Profile(scalings, first_negative, nearby)

    def batches_of(self, panel: Panel) -> Batches:
        """For this situation's panel, or for one like it with other inputs."""
        batches = Batches(panel, self.windows, self.scaling, torch.device("cpu"), self.profile)
        batches.series_ids[self.new_series] = -1
        batches.site_ids[max(len(self.run.schema.sites), 1) :] = -1
        return batches

    @cached_property
    def batches(self) -> Batches:
        return self.batches_of(self.panel)

    @cached_property
    def lookback(self) -> np.ndarray:
        """(site, step, series) as stored, with NaN in gaps."""
        return self.panel.measured(self.step - self.framing.lookback, self.step)

    def reached(self, steps: np.ndarray) -> np.ndarray:
        """Whether the history or the recent data has a row, empty or not, at each of `steps`."""
        times = self.times[steps.clip(0)]
        reached = np.zeros(times.shape, bool)
        for panel in (self.sources.history, self.sources.recent):
            if panel is not None and panel.observed.any():
                reached |= (panel.times[0] <= times) & (times <= panel.times[-1])
        return reached


def _followed_by(first: Scaling, second: Scaling) -> Scaling:
    return Scaling(np.append(first.mean, second.mean), np.append(first.std, second.std))
