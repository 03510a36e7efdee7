"""Ridge regression with many outputs, each fitted only on the samples in which it was observed."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

LEAST_PENALTY = 1e-6  # keeps the equations solvable when an input never varies
MOST_ITERATIONS = 200
TOLERANCE = 1e-4  # of an output's residual, as a share of its first


class Samples(NamedTuple):
    inputs: Tensor  # (sample, input)
    outputs: Tensor  # (sample, output)
    observed: Tensor  # (sample, output) bool


def _conjugate_gradients(times: Callable[[Tensor], Tensor], rough: Callable[[Tensor], Tensor], right: Tensor) -> Tensor:
    """Solves `times(x) = right` column by column. `rough` is a cheap, approximate inverse of `times`."""
    tiny = torch.finfo(right.dtype).tiny
    solution = torch.zeros_like(right)
    residual = right.clone()
    direction = rough(residual)
    size = (residual * direction).sum(0)
    enough = TOLERANCE**2 * size
    for _ in range(MOST_ITERATIONS):
        unsolved = size > enough
        if not unsolved.any():
            break
        moved = times(direction)
        step = unsolved * size / (direction * moved).sum(0).clamp(min=tiny)
        solution += step * direction
        residual -= step * moved
        towards = rough(residual)
        previous = size
        size = (residual * towards).sum(0)
        direction = towards + unsolved * size / previous.clamp(min=tiny) * direction
    return solution


def least_squares(batches: Iterable[Samples], alpha: float) -> Tensor:
    """(input + 1, output) weights, whose last row is an intercept. An output that is never observed gets zeros.

    Outputs with different gaps have different normal equations. Forming each would be too slow, so the samples that
    have gaps are kept, and all the equations are solved together by iteration.

    Args:
        batches: the samples. What `outputs` holds in a gap is ignored.
        alpha: the penalty on each weight but the intercept, for each observed sample.
    """
    whole_gram = gappy_gram = cross = counts = torch.zeros((), dtype=torch.float64)
    gappy = []
    for inputs, outputs, observed in batches:
        inputs = nn.functional.pad(inputs, (0, 1), value=1.0)
        cross = cross + (inputs.T @ outputs.where(observed, 0.0)).double()
        counts = counts + observed.sum(0)
        is_whole = observed.all(1)
        is_gappy = observed.any(1) & ~is_whole
        whole = inputs[is_whole]
        whole_gram = whole_gram + (whole.T @ whole).double()
        if is_gappy.any():
            kept = inputs[is_gappy]
            gappy_gram = gappy_gram + (kept.T @ kept).double()
            gappy.append((kept, observed[is_gappy]))

    penalised = torch.ones_like(cross[:, :1])
    penalised[-1] = 0
    penalty = alpha * penalised * counts + LEAST_PENALTY
    factors = torch.linalg.lu_factor(whole_gram + gappy_gram + penalty.amax(1).diag())

    def times(weights: Tensor) -> Tensor:
        product = whole_gram @ weights + penalty * weights
        single = weights.float()
        for inputs, observed in gappy:
            product += inputs.T @ (inputs @ single).mul_(observed)
        return product

    return _conjugate_gradients(times, lambda right: torch.linalg.lu_solve(*factors, right), cross).float()
