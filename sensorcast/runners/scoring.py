"""Forecasting a whole split, batch by batch, into pooled statistics. No forecast is kept."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from sensorcast.data.batches import Batch, Hiding
from sensorcast.data.scaling import ANGLE, possible_weather
from sensorcast.data.splits import WORDS, WindowIndex
from sensorcast.metrics.errors import EVERY, Errors, OwnMetrics
from sensorcast.metrics.masked import extra_arguments, pooled_name
from sensorcast.metrics.tally import Outcome, Tally
from sensorcast.models.calling import call_model
from sensorcast.runners.job import Job

Item = TypeVar("Item")


def progress(items: Iterable[Item]) -> Iterable[Item]:
    quiet = not logging.getLogger("sensorcast").isEnabledFor(logging.INFO)
    return tqdm(items, leave=False, mininterval=1, disable=quiet)


class Scorer:
    def __init__(self, job: Job, final: bool = False) -> None:
        """The `EVAL` modes apply to final scores only, never to the choice of a checkpoint."""
        config, self.job, self.scaler = job.config, job, job.batches.scaler
        self.rounds: int = config["EVAL.ROUNDS"] if final else 1
        self.members: int = config["EVAL.MEMBERS"] if final else 1
        self.hiding = Hiding((0,), 1.0, config["EVAL.HIDE"]) if final and config["EVAL.HIDE"] else None
        self.horizons: Sequence[int] = (config["EVAL.HORIZONS"] or ()) if final else ()
        self.leads, self.rescale = job.task.framing.output_len * self.rounds, config["SCALER.PARAM.rescale"]
        self.unit = torch.ones_like(self.scaler.std) if self.rescale else self.scaler.std
        # A loss that reads a model's other outputs exists only in a training step.
        self.functions = dict(job.metrics) if final or extra_arguments(job.loss) else {"loss": job.loss, **job.metrics}

    def _chain(self, site: np.ndarray, origin: np.ndarray, member: int) -> tuple[Batch, dict[str, Any]]:
        """The first batch, and the scaled output of all rounds. Each later round reads the earlier ones' forecasts."""
        job, first, joined = self.job, None, dict[str, Tensor]()
        for _ in range(self.rounds):
            batch = job.batches.inputs(site, origin, job.fields, self.hiding, member, joined.get("prediction"))
            result = call_model(job.model, batch, job.task.framing.output_len)
            first = first or batch
            for name in result.keys() & {"prediction", "spread", "members"}:
                joined[name] = torch.cat([joined[name], result[name]], -2) if name in joined else result[name].float()
        assert first is not None
        return first, joined

    @torch.no_grad()
    def outcome(self, index: WindowIndex, numbers: np.ndarray) -> Outcome:
        job, (site, origin) = self.job, index.locate(numbers)
        job.model.eval()
        chains = [self._chain(site, origin, member) for member in range(self.members)]
        batch, result = chains[0]
        if self.members > 1:
            result["members"] = torch.stack([chain[1]["prediction"] for chain in chains])
            result["prediction"] = result["members"].mean(0)
        truth = job.batches.targets(job.task.windows.targets(site, origin, self.leads))
        slot = (origin - index.origins.start) // index.origins.step
        prediction = self.scaler.undo(result["prediction"].contiguous())
        return Outcome(
            int(numbers[0]),
            site=torch.from_numpy(site).to(job.device, non_blocking=True),
            slot=torch.from_numpy(slot).to(job.device, non_blocking=True),
            inputs=batch["inputs"],
            prediction=possible_weather(prediction) if job.task.panel.schema.sites else prediction,
            targets=truth["raw_targets"],
            mask=truth["targets_mask"],
            spread=(result["spread"] * self.scaler.std).contiguous() if "spread" in result else None,
            members=self.scaler.undo(result["members"]) if "members" in result else None,
        )

    def in_scoring_units(self, outcome: Outcome) -> dict[str, Tensor]:
        found = {"prediction": outcome.prediction, "targets": outcome.targets}
        if self.rescale:
            return found | {"inputs": self.scaler.undo(outcome.inputs), "targets_mask": outcome.mask}
        scaled = {name: (x - self.scaler.mean) / self.scaler.std for name, x in found.items()}
        return scaled | {"inputs": outcome.inputs, "targets_mask": outcome.mask}

    def sweep(self, part: str, index: WindowIndex, tallies: Sequence[Tally]) -> None:
        """Ranks take whole batches in turn, so each window counts once."""
        ranks, size = self.job.ranks, self.job.config[f"{part.upper()}.DATA.BATCH_SIZE"]
        ranks.share_buffers(self.job.model)
        for first in progress(range(ranks.rank * size, len(index), ranks.size * size)):
            outcome = self.outcome(index, np.arange(first, min(first + size, len(index))))
            for tally in tallies:
                tally.add(outcome)
        ranks.add_up(total for tally in tallies for total in tally.sums.values())

    def measure(self, part: str, index: WindowIndex, more: Sequence[Tally] = ()) -> tuple[Errors, dict[str, Any]]:
        """The config's metrics, overall and at each horizon."""
        panel, names = self.job.task.panel, {name: pooled_name(function) for name, function in self.functions.items()}
        angle = panel.series.index(ANGLE) if panel.schema.sites else None
        errors = Errors(self.leads, self.unit, set(filter(None, names.values())), angle)
        functions = {name: function for name, function in self.functions.items() if names[name] is None}
        own = OwnMetrics(functions, self.horizons, self.in_scoring_units, self.job.task.framing.null, self.job.device)
        self.sweep(part, index, [errors, own, *more])
        errors.require_finite(WORDS[part])

        def scores(horizon: int | None) -> dict[str, float | None]:
            lead = EVERY if horizon is None else horizon - 1
            return {
                name: errors.score(kind, lead) if kind else own.score(name, horizon) for name, kind in names.items()
            }

        return errors, {"overall": scores(None), **{f"horizon_{step}": scores(step) for step in self.horizons}}

    def check(self, part: str) -> dict[str, float | None]:
        """The scores that are followed from epoch to epoch."""
        return self.measure(part, self.job.task.index(part, self.job.config[f"{part.upper()}.STRIDE"]))[1]["overall"]
