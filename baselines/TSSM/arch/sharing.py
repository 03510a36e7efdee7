"""Finding the patches that overlapping windows share, so that scoring runs the historical scan once on each."""

import torch
from torch import Tensor


def window_starts(values: Tensor, mask: Tensor, lookback: int) -> Tensor | None:
    """(batch,): a start for each window, such that steps at the same distance from a start hold the same values.

    `values` and `mask` are (variable, year, batch, step), and the first `lookback` steps are look-back. A window
    starts one step after the last if it holds just what that one held a step later, in every year. Any other starts
    far away. So this rests on the values alone, and is exact. It is None if no window follows another.
    """
    same = torch.ones(values.shape[2] - 1, dtype=torch.bool, device=values.device)
    for x in (values, mask):
        for part in (x[..., :lookback], x[..., lookback:]):
            differences = part[:, :, 1:, :-1] - part[:, :, :-1, 1:]
            same &= differences.abs_().sum((0, 1)).sum(-1) == 0
    if not same.any():
        return None
    moves = torch.where(same, 1, values.shape[3])
    return torch.cat([moves.new_zeros(1), moves.cumsum(0)])


def distinct_patches(starts: Tensor, patches: int, past: int, size: int) -> tuple[Tensor, Tensor]:
    """Among batch * `patches` patches of `size` steps: one of each kind, and for every patch the place of its kind.

    The first `past` patches of a window are look-back. They never match a future's, which is of the year before.
    """
    patch = torch.arange(patches, device=starts.device)
    keys = 2 * (starts[:, None] + size * patch) + (patch >= past)
    kinds, places = keys.flatten().unique(return_inverse=True)
    everyone = torch.arange(len(places), device=starts.device)
    return torch.zeros_like(kinds).scatter_reduce_(0, places, everyone, "amax"), places
