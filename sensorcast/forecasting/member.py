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
from sensorcast.forecasting.recent_errors import (
    FEWEST_RECENT,
    RECENT_STEPS,
    ROWS_AT_PREDICT,
    ROWS_AT_UPDATE,
    RecentErrors,
    steps_back,
)
from sensorcast.forecasting.situation import Situation, Sources
from sensorcast.metrics.calibration import Calibration
from sensorcast.metrics.distribution import Distribution
from sensorcast.metrics.forecast import Forecast, to_forecast
from sensorcast.models.calling import call_model, fields_of
from sensorcast.models.protocol import traits
from sensorcast.reading.names import listing
from sensorcast.runs import Run, names
from sensorcast.runs.history import read_profile

log = logging.getLogger("sensorcast")
WINDOWS_AT_ONCE = 128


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
    """`arch` is the user's class or config, if the run needs one. `outer` is the run that holds a partner."""

    def __init__(self, run: Run, arch: Any = None, outer: Run | None = None) -> None:
        self.run = run
        self.arch = arch
        self.model = self._load_model(refitted=True)
        self.fields = fields_of(self.model)
        self.levels = traits(self.model).levels
        self.profile = read_profile(run)
        self.calibration = run.calibration
        if run.has(names.REFITTED_CALIBRATION):
            self.calibration = Calibration(**run.read(names.REFITTED_CALIBRATION))
        self.kept_misses = run.get(names.MISSES)
        latest = run.get(names.UPDATED) or (outer or run).get(names.FITTED, {})
        self.learned_until = np.datetime64(latest.get("last_time", run.facts["data"]["last_time"]), "s")

    def _load_model(self, refitted: bool) -> nn.Module:
        if not self.run.facts.get("forecasting_hooks"):
            return plain_kernels(self.run.load_model(self.arch, refitted))
        from sensorcast.runners.serving import model_with_hooks  # it imports BasicTS, which is slow

        return plain_kernels(model_with_hooks(self.run, self.arch, refitted))

    @cached_property
    def _scored_model(self) -> nn.Module:
        """The weights that never saw the held-out periods."""
        return self._load_model(refitted=False) if self.run.has(names.REFITTED) else self.model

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

    @property
    def follows_errors(self) -> bool:
        return self.calibration is not None and self.calibration.widths is not None

    def _unseen_steps(self, origin: np.datetime64) -> int:
        """About how many steps lie between the last row that the weights learned from and `origin`."""
        return round(int((origin - self.learned_until).astype(np.int64)) / self.run.clock.seconds) - 1

    def situation(self, sources: Sources, schema: Schema, rows: int = ROWS_AT_PREDICT) -> Situation:
        """With room for about `rows` earlier forecasts of one series, if the intervals follow their errors."""
        earlier = []
        if self.follows_errors:
            affordable = rows // (max(len(schema.sites), 1) * len(schema.series))
            earlier = steps_back(self.run.framing.output_len, self._unseen_steps(sources.origin), affordable)
        return Situation(self.run, self.profile, schema, sources, self.fields, earlier)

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

    def _with_recent_errors(self, situation: Situation) -> tuple[Outlook, RecentErrors | None]:
        """The forecast as it was calibrated, and the errors of the earlier ones, which are made in the same batch."""
        sites, batches, time = situation.sites, situation.batches, situation.sources.origin
        origin = np.append(situation.step, situation.earlier_steps).repeat(sites)
        site = np.arange(len(origin)) % sites
        forecast = self.forecast(situation, batches, site, origin)
        _, calibration = self._weights_for(time)
        if forecast.distribution is None or calibration is None:
            return Outlook(forecast.prediction, None, None), None
        distribution = _for_series(calibration, len(situation.schema.series)).adjusted(forecast.distribution)
        outlook = Outlook(forecast.prediction[:sites], distribution.of_windows(slice(sites)), calibration)
        if time <= self.learned_until or (self.kept_misses is None and len(origin) == sites):
            return outlook, None
        errors = RecentErrors(batches, self.kept_misses, self._unseen_steps(time))
        if len(origin) > sites:
            earlier = slice(sites, None)
            errors.add(
                distribution.of_windows(earlier), calibration, site[earlier], origin[earlier], self.learned_until
            )
        return outlook, errors

    def outlook(self, situation: Situation) -> Outlook:
        outlook, errors = self._with_recent_errors(situation)
        if errors is None or outlook.distribution is None:
            return outlook
        return replace(outlook, distribution=outlook.distribution.widened(errors.factors()))

    def misses_until(self, sources: Sources) -> np.ndarray:
        """What an update keeps of the errors before the origin of `sources`, as `RecentErrors` takes it."""
        _, errors = self._with_recent_errors(self.situation(sources, self.schema_for(sources), ROWS_AT_UPDATE))
        assert errors is not None
        return errors.counts.float().numpy()


def _for_series(calibration: Calibration, series: int) -> Calibration:
    """A new series gets the usual width of the others."""
    if calibration.widths is None or calibration.widths.shape[1] == series:
        return calibration
    widths = np.repeat(np.median(calibration.widths, axis=1, keepdims=True), series, axis=1)
    shared = min(series, calibration.widths.shape[1])
    widths[:, :shared] = calibration.widths[:, :shared]
    return replace(calibration, widths=widths)
