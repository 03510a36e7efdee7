"""One run's model, from rows to a calibrated forecast. A forecaster has one member, or two if it blends."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sensorcast.data.batches import Batches
from sensorcast.data.joining import with_newcomers
from sensorcast.data.schema import Schema
from sensorcast.forecasting.situation import Situation, Sources
from sensorcast.metrics.calibration import INTERVAL, Calibration
from sensorcast.metrics.distribution import Distribution
from sensorcast.metrics.forecast import Forecast, to_forecast
from sensorcast.metrics.tally import Outcome
from sensorcast.metrics.widths import Misses, cases_per_value
from sensorcast.models.calling import call_model, fields_of
from sensorcast.models.protocol import traits
from sensorcast.reading.names import listing
from sensorcast.runs import Run, names
from sensorcast.runs.history import read_profile

log = logging.getLogger("sensorcast")
WINDOWS_AT_ONCE = 128
# Intervals follow the errors of earlier forecasts, laid end to end over about this many steps.
RECENT_STEPS = 672
FEWEST_RECENT, MOST_RECENT = 2, 128  # forecasts of each series
RECENT_ROWS = 400  # forecasts of one series in all. More series need fewer each, since they pool their errors


def plain_kernels(model: nn.Module) -> nn.Module:
    """One forecast takes less time than loading a compiled kernel does, and only the twins can be exported."""
    for module in model.modules():
        if type(module).__module__.startswith("sensorcast.") and isinstance(getattr(module, "kernel", None), str):
            module.kernel = "twin"  # type: ignore[assignment]
    return model


@dataclass(frozen=True)
class Outlook:
    """A forecast for every site, with what turns its distribution into quantiles and chances."""

    prediction: Tensor  # (site, lead, series), less each series' level
    distribution: Distribution | None
    calibration: Calibration | None


class Member:
    """`arch` is the user's own class, if the run has one."""

    def __init__(self, run: Run, arch: Any = None) -> None:
        self.run = run
        self.arch = arch
        self.model = plain_kernels(run.load_model(arch, refitted=True))
        self.fields = fields_of(self.model)
        self.levels = traits(self.model).levels
        self.profile = read_profile(run)
        self.calibration = run.calibration
        if run.has(names.REFITTED_CALIBRATION):
            self.calibration = Calibration(**run.read(names.REFITTED_CALIBRATION))
        self.fitted_until = np.datetime64(run.get(names.FITTED, {}).get("last_time", run.facts["data"]["last_time"]))
        self.learned_until = np.datetime64(run.get(names.UPDATED, {}).get("last_time", self.fitted_until))

    @cached_property
    def _scored_model(self) -> nn.Module:
        """The weights that never saw the held-out periods."""
        return plain_kernels(self.run.load_model(self.arch)) if self.run.has(names.REFITTED) else self.model

    def _weights_for(self, origin: np.datetime64) -> tuple[nn.Module, Calibration | None]:
        """The newest weights have seen the run's rows, so they do not forecast any of them."""
        if origin > self.learned_until:
            return self.model, self.calibration
        return self._scored_model, self.run.calibration

    def schema_for(self, sources: Sources) -> Schema:
        """The run's series and sites, and then any others in the data that this model can forecast."""
        own = self.run.schema
        every = sources.history.schema
        every = with_newcomers(every, sources.recent.schema) if sources.recent else every
        if own.sites:
            newcomers = every.sites[len(own.sites) :]
            takes_them = "site" not in self.fields or "coordinates" in self.fields
        else:
            newcomers = tuple(every.series[len(own.series) :])
            takes_them = "series" in self.fields
        if newcomers and not takes_them:
            noun = "stations" if own.sites else "series"
            log.warning("No forecast for %s: the run was not trained on these %s.", listing(newcomers), noun)
        return every if takes_them else own

    def _steps_back(self, schema: Schema, origin: np.datetime64) -> list[int]:
        """Where the earlier forecasts start whose errors adjust the intervals. The weights never saw their targets."""
        if self.calibration is None or self.calibration.widths is None:
            return []
        horizon = self.run.framing.output_len
        unseen_steps = int((origin - self.learned_until).astype(np.int64)) // self.run.clock.seconds - 1
        affordable = RECENT_ROWS // (max(len(schema.sites), 1) * len(schema.series))
        wanted = np.clip(min(RECENT_STEPS // horizon, affordable), FEWEST_RECENT, MOST_RECENT)
        return [horizon * (1 + earlier) for earlier in range(min(wanted, unseen_steps // horizon))]

    def situation(self, sources: Sources, schema: Schema) -> Situation:
        return Situation(self.run, self.profile, schema, sources, self.fields, self._steps_back(schema, sources.origin))

    @property
    def steps_wanted(self) -> int:
        """How many steps before an origin may be read."""
        horizon = self.run.framing.output_len
        return self.run.framing.reach(self.run.clock) + max(RECENT_STEPS, FEWEST_RECENT * horizon)

    @torch.no_grad()
    def forecast(self, situation: Situation, batches: Batches, site: np.ndarray, origin: np.ndarray) -> Forecast:
        """The model's own forecast for some windows of `batches`, which are the situation's or a variant of them."""
        model, _ = self._weights_for(situation.sources.origin)
        parts: dict[str, list[Tensor]] = {}
        for first in range(0, len(site), WINDOWS_AT_ONCE):
            some = slice(first, first + WINDOWS_AT_ONCE)
            batch = batches.inputs(site[some], origin[some], self.fields)
            output = call_model(model, batch, self.run.framing.output_len)
            for name in output.keys() & {"prediction", "spread", "quantiles"}:
                parts.setdefault(name, []).append(output[name])
        joined = {name: torch.cat(pieces, dim=-3) for name, pieces in parts.items()}
        nonnegative = torch.from_numpy(batches.nonnegative(site, origin)) if self.run.framing.floor else None
        return to_forecast(joined, batches.scaler, nonnegative, self.levels)

    def outlook(self, situation: Situation) -> Outlook:
        sites, batches = situation.sites, situation.batches
        origin = np.append(situation.step, situation.earlier_steps).repeat(sites)
        site = np.arange(len(origin)) % sites
        forecast = self.forecast(situation, batches, site, origin)
        _, calibration = self._weights_for(situation.sources.origin)
        if forecast.distribution is None or calibration is None:
            return Outlook(forecast.prediction, None, None)
        distribution = _for_series(calibration, len(situation.schema.series)).adjusted(forecast.distribution)
        now = distribution.of_windows(slice(sites))
        if len(situation.earlier_steps):
            earlier = slice(sites, None)
            factors = self._recent_factors(
                batches, distribution.of_windows(earlier), site[earlier], origin[earlier], calibration
            )
            now = now.widened(factors)
        return Outlook(forecast.prediction[:sites], now, calibration)

    def _recent_factors(
        self, batches: Batches, earlier: Distribution, site: np.ndarray, origin: np.ndarray, calibration: Calibration
    ) -> Tensor:
        """(2, site, 1, series): how much wider the intervals of the `earlier` forecasts should have been."""
        horizon, sites = self.run.framing.output_len, len(batches.panel.values)
        truth = batches.targets(batches.windows.targets(site, origin, horizon))
        _, lookback_mask = batches.read(batches.windows.cells(site, origin, (), origin)["inputs"])
        low, high = calibration.quantiles(replace(earlier, lowest=None, highest=None), INTERVAL)
        interval = Distribution.of_spread(earlier.median, torch.stack([earlier.median - low, high - earlier.median]))
        places = torch.from_numpy(site)
        outcome = Outcome(
            number=0,
            site=places,
            slot=places,
            inputs=earlier.median,
            prediction=earlier.median,
            targets=truth["raw_targets"],
            mask=truth["targets_mask"] & lookback_mask.any(1, keepdim=True),
            distribution=replace(interval, lowest=earlier.lowest, highest=earlier.highest),
        )
        misses = Misses(batches.scaler.std, sites)
        misses.add(outcome)
        factors = misses.factors_wanted(cases_per_value(horizon, horizon))
        return torch.tensor(factors, dtype=torch.float32).view(2, sites, 1, -1)


def _for_series(calibration: Calibration, series: int) -> Calibration:
    """A new series gets the usual width of the others."""
    if calibration.widths is None or calibration.widths.shape[1] == series:
        return calibration
    widths = np.repeat(np.median(calibration.widths, axis=1, keepdims=True), series, axis=1)
    shared = min(series, calibration.widths.shape[1])
    widths[:, :shared] = calibration.widths[:, :shared]
    return replace(calibration, widths=widths)
