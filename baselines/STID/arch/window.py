"""The form in which the decoder's parts hold a batch, and the small tools that they share.

A *sample* is one series of one window. Samples lie along the last axis, where a CPU works on many at once.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

TINY = 1e-6


class Masked(NamedTuple):
    values: Tensor  # 0 in gaps
    seen: Tensor  # 1, or 0 in gaps

    def mean(self, axis: int | tuple[int, ...], keepdim: bool = False) -> Tensor:
        """The mean of what was seen, or 0 if nothing was."""
        return self.values.sum(axis, keepdim) / self.seen.sum(axis, keepdim).clamp(min=1)

    def less(self, level: Tensor) -> "Masked":
        return Masked(torch.addcmul(self.values, self.seen, level, value=-1), self.seen)

    def size(self, axis: int | tuple[int, ...], keepdim: bool = False) -> Tensor:  # the mean absolute value
        return Masked(self.values.abs(), self.seen).mean(axis, keepdim)


class Window(NamedTuple):
    """One series' own values, as the run scales them."""

    lookback: Masked  # (step, sample)
    rows: Masked  # (row, step, sample): the look-back and the horizon as they were in past periods
    targets: Masked  # (lead, sample), in training
    zero: Tensor  # (sample,)
    nonnegative: Tensor  # (sample,) 1 or 0


def by_sample(field: Tensor) -> Tensor:
    """(batch, ..., series) as (..., sample)."""
    return field.movedim(0, -2).flatten(-2).contiguous()


def masked(values: Tensor, mask: Tensor) -> Masked:
    """A (batch, ..., series) field of the batch."""
    return Masked(by_sample(values), by_sample(mask).to(values.dtype))


def masked_inputs(values: Tensor, mask: Tensor) -> Masked:
    """A (batch, ..., series, input) field of the batch, as (input, ..., sample)."""
    return masked(values.movedim(-1, 1), mask.movedim(-1, 1))


def squashed(values: Tensor, knee: float = 1.0) -> Tensor:
    """Values far beyond `knee` grow only as their root, so that a spike cannot swamp a layer."""
    return values * (values.abs() / knee + 1).rsqrt()


def widening_bins(steps: int, single: int, growth: float) -> Tensor:
    """(bin, step) weights of means, newest first: `single` bins of one step, then each `growth` times the last."""
    edges = [0]
    width = 1.0
    while edges[-1] < steps:
        edges.append(min(steps, edges[-1] + int(width)))
        if len(edges) > single:
            width *= growth
    ages = torch.arange(steps - 1, -1, -1)
    return _means(torch.bucketize(ages, torch.tensor(edges[1:]), right=True))


def even_bins(steps: int, count: int) -> Tensor:
    """(bin, step) weights of means, over at most `count` bins of the same width."""
    return _means(torch.arange(steps) * min(count, steps) // steps)


def _means(bin_of_step: Tensor) -> Tensor:
    members = functional.one_hot(bin_of_step).T.float()
    return members / members.sum(1, keepdim=True)


def dropped(values: Tensor, rate: float) -> Tensor:
    """Dropout. This is several times faster on a CPU than torch's own."""
    kept = (torch.rand(values.shape, device=values.device) + (1 - rate)).floor()
    return values * (kept / (1 - rate)).to(values.dtype) if rate else values
