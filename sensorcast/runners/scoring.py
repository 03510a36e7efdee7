"""Forecasting a whole split, batch by batch, into pooled statistics. No forecast is kept."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sensorcast.data.batches import Batch
from sensorcast.data.hiding import Hiding
from sensorcast.data.splits import WORDS, WindowIndex
from sensorcast.metrics.errors import EVERY, Errors, OwnMetrics
from sensorcast.metrics.forecast import OUTPUTS, to_forecast
from sensorcast.metrics.masked import extra_arguments, pooled_name
from sensorcast.metrics.tally import Outcome, Tally
from sensorcast.models.calling import call_model
from sensorcast.models.protocol import traits
from sensorcast.runners.job import Job
from sensorcast.runners.progress import progress


class Scorer:
    def __init__(self, job: Job, final: bool = False) -> None:
        """The `EVAL` modes apply to final scores only, never to the choice of a checkpoint."""
        config = job.config
        self.job = job
        self.scaler = job.batches.scaler
        self.rounds: int = config.EVAL.ROUNDS if final else 1
        self.members: int = config.EVAL.MEMBERS if final else 1
        self.hiding = Hiding((0,), 1.0, config.EVAL.HIDE) if final and config.EVAL.HIDE else None
        self.horizons: Sequence[int] = (config.EVAL.HORIZONS or ()) if final else ()
        self.leads = job.task.framing.output_len * self.rounds
        self.rescale = config.SCALER.PARAM.rescale
        self.levels = -self.scaler.zero if job.task.panel.schema.levels.any() else None
        self.unit = torch.ones_like(self.scaler.std) if self.rescale else self.scaler.std
        # A loss that reads a model's other outputs exists only in a training step.
        self.functions = dict(job.metrics) if final or extra_arguments(job.loss) else {"loss": job.loss, **job.metrics}

    def _chain(self, site: np.ndarray, origin: np.ndarray, member: int) -> tuple[Batch, dict[str, Any]]:
        """The first batch, and the scaled output of all rounds. Each later round reads the earlier ones' forecasts."""
        job = self.job
        first = None
        joined: dict[str, Tensor] = {}
        for _ in range(self.rounds):
            batch = job.batches.inputs(site, origin, job.fields, self.hiding, member, joined.get("prediction"))
            result = call_model(job.model, batch, job.task.framing.output_len)
            first = first or batch
            for name in result.keys() & OUTPUTS:
                joined[name] = torch.cat([joined[name], result[name]], -2) if name in joined else result[name].float()
        assert first is not None
        return first, joined

    @torch.no_grad()
    def outcome(self, index: WindowIndex, numbers: np.ndarray) -> Outcome:
        job = self.job
        site, origin = index.locate(numbers)
        job.model.eval()
        chains = [self._chain(site, origin, member) for member in range(self.members)]
        batch, result = chains[0]
        if self.members > 1:
            result["members"] = torch.stack([chain[1]["prediction"] for chain in chains])
            result["prediction"] = result["members"].mean(0)
        truth = job.batches.targets(job.task.windows.targets(site, origin, self.leads))
        slot = (origin - index.origins.start) // index.origins.step
        floor = job.task.framing.floor
        nonnegative = torch.from_numpy(job.batches.nonnegative(site, origin)).to(job.device) if floor else None
        forecast = to_forecast(result, self.scaler, nonnegative, traits(job.model).levels)
        distribution = forecast.distribution
        if distribution and not floor:  # a benchmark scores the intervals as the model gives them, around its forecast
            distribution = replace(distribution, median=forecast.prediction, lowest=None, highest=None)
        return Outcome(
            int(numbers[0]),
            site=torch.from_numpy(site).to(job.device, non_blocking=True),
            slot=torch.from_numpy(slot).to(job.device, non_blocking=True),
            inputs=batch["inputs"],
            prediction=forecast.prediction,
            targets=truth["raw_targets"],
            mask=truth["targets_mask"],
            distribution=distribution,
            members=forecast.members,
        )

    def in_scoring_units(self, outcome: Outcome) -> dict[str, Tensor]:
        found = {"prediction": outcome.prediction, "targets": outcome.targets}
        if self.rescale:
            found["inputs"] = self.scaler.undo(outcome.inputs)
            if self.levels is not None:
                levels = torch.from_numpy(self.job.task.panel.schema.levels).to(self.job.device)
                found = {name: x + levels for name, x in found.items()}
            return found | {"targets_mask": outcome.mask}
        scaled = {name: self.scaler.scale(x) for name, x in found.items()}
        return scaled | {"inputs": outcome.inputs, "targets_mask": outcome.mask}

    def _settings(self, part: str) -> Any:
        return self.job.config.VAL if part == "val" else self.job.config.TEST

    def feed(self, part: str, index: WindowIndex, tallies: Sequence[Tally]) -> None:
        """Ranks take whole batches in turn, so each window counts once."""
        ranks = self.job.ranks
        size = self._settings(part).DATA.BATCH_SIZE
        ranks.share_buffers(self.job.model)
        for first in progress(range(ranks.rank * size, len(index), ranks.size * size), training=False):
            outcome = self.outcome(index, np.arange(first, min(first + size, len(index))))
            for tally in tallies:
                tally.add(outcome)

    def add_up(self, tallies: Sequence[Tally]) -> None:
        """Give every rank the sums of all, once the tallies have been fed."""
        self.job.ranks.add_up(total for tally in tallies for total in tally.sums.values())

    def measure(self, part: str, index: WindowIndex, more: Sequence[Tally] = ()) -> tuple[Errors, dict[str, Any]]:
        """The config's metrics, overall and at each horizon."""
        names = {name: pooled_name(function) for name, function in self.functions.items()}
        circular = bool(self.job.task.panel.schema.circular)
        errors = Errors(self.leads, self.unit, set(filter(None, names.values())), circular, self.levels)
        functions = {name: function for name, function in self.functions.items() if names[name] is None}
        own = OwnMetrics(functions, self.horizons, self.in_scoring_units, self.job.task.framing.null, self.job.device)
        tallies = [errors, own, *more]
        self.feed(part, index, tallies)
        self.add_up(tallies)
        errors.require_finite(WORDS[part])

        def scores(horizon: int | None) -> dict[str, float | None]:
            lead = EVERY if horizon is None else horizon - 1
            return {
                name: errors.score(kind, lead) if kind else own.score(name, horizon) for name, kind in names.items()
            }

        return errors, {"overall": scores(None), **{f"horizon_{step}": scores(step) for step in self.horizons}}

    def check(self, part: str) -> dict[str, float | None]:
        """The scores that are followed from epoch to epoch."""
        return self.measure(part, self.job.task.index(part, self._settings(part).STRIDE))[1]["overall"]
