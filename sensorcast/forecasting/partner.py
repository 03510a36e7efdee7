"""`fit --with`: a second model on the same split, and its weight in the blend."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from sensorcast.config import with_changes
from sensorcast.data.task import Task
from sensorcast.forecasting.blending import KNOTS, blended, knots_of
from sensorcast.forecasting.member import Outlook
from sensorcast.metrics.tally import Outcome
from sensorcast.runners import launch
from sensorcast.runners.scoring import Scorer
from sensorcast.runs import Run

WEIGHTS = np.linspace(0, 1, 11)  # those that are tried
# Equal weights are hard to beat, and one validation period is one season. So the best weight is only met part way,
# unless it is an end of the range by a clear margin.
TRUST = 0.6
CLEAR_MARGIN = 0.1  # by which equal weights lose to one model alone


@dataclass(frozen=True)
class Fitted:
    run: Run
    task: Task


@dataclass(frozen=True)
class Pair:
    """Both models' forecasts for one batch of held-out windows, with the truth."""

    own: Outlook
    partner: Outlook
    truth: Outcome


def _outcomes(
    fitted: Fitted, part: str, stride: int, batch: int, gpus: str | None
) -> Iterator[tuple[Outlook, Outcome]]:
    run = fitted.run
    job = launch.make_job(
        with_changes(fitted.task.config, {"TEST.STRIDE": stride}), gpus, fitted.task.panel, run.scaling
    )
    job.model.load_state_dict(run.read(run.facts["checkpoint"])["model_state_dict"])
    scorer = Scorer(job, final=True)
    index = job.task.index(part, stride)
    for first in range(0, len(index), batch):
        outcome = scorer.outcome(index, np.arange(first, min(first + batch, len(index))))
        distribution = (
            run.calibration.adjusted(outcome.distribution) if run.calibration and outcome.distribution else None
        )
        yield Outlook(outcome.prediction, distribution, run.calibration), outcome


def held_out_pairs(own: Fitted, partner: Fitted, part: str, gpus: str | None) -> list[Pair]:
    """By the weights that never saw `part`, on the windows that the partner was scored on."""
    scoring = partner.task.config.TEST
    both = zip(
        *(_outcomes(one, part, scoring.STRIDE, scoring.DATA.BATCH_SIZE, gpus) for one in (own, partner)), strict=True
    )
    return [Pair(mine, theirs, truth) for (mine, truth), (theirs, _) in both]


def _losses(pair: Pair, weight: float) -> torch.Tensor:
    """(series,): the summed quantile loss of the blend, or its absolute error if it has no quantiles."""
    blend = blended(pair.own, pair.partner, weight)
    knots = knots_of(blend)
    errors = pair.truth.targets - (blend.prediction[None] if knots is None else knots)
    levels = errors.new_tensor([0.5] if knots is None else KNOTS)[:, None, None, None]
    return (torch.maximum(levels * errors, (levels - 1) * errors) * pair.truth.mask).sum((0, 1, 2)).double()


def partner_weight(pairs: list[Pair]) -> float:
    """The partner's share. Each series counts against its own loss under equal weights, so units do not matter."""
    if not pairs:
        return 0.5
    losses = np.array([sum(_losses(pair, weight).cpu().numpy() for pair in pairs) for weight in WEIGHTS])
    equal = losses[len(WEIGHTS) // 2]
    if not (equal > 0).any():
        return 0.5
    relative = (losses[:, equal > 0] / equal[equal > 0]).mean(axis=1)
    best = float(WEIGHTS[relative.argmin()])
    if best in (0.0, 1.0) and relative.min() < 1 - CLEAR_MARGIN:
        return best
    return round(0.5 + TRUST * (best - 0.5), 2)


def blend_errors(pairs: list[Pair], weight: float) -> tuple[np.ndarray, np.ndarray]:
    """Each series' summed absolute error, and its count."""
    absolute = [
        ((blended(pair.own, pair.partner, weight).prediction - pair.truth.targets).abs() * pair.truth.mask).sum((0, 1))
        for pair in pairs
    ]
    counts = [pair.truth.mask.sum((0, 1)) for pair in pairs]
    return torch.stack(absolute).double().sum(0).cpu().numpy(), torch.stack(counts).sum(0).cpu().numpy()
