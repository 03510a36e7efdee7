"""A forecast's distribution, as a line through a few knots.

Distance from the median is counted in *multiples*: -1 and 1 are where the model puts its 10th and 90th percentiles.
A `Calibration` says which multiple belongs to each level.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import torch
from torch import Tensor

TRAINED_TAIL = 0.1  # the chance of falling beyond a multiple of 1, on each side
SMALLEST_GAP = 1e-20  # between two knots, when dividing by it


def normal_multiples(levels: Sequence[float]) -> tuple[float, ...]:
    """The multiples at which a normal distribution has these levels."""
    normal = NormalDist()
    return tuple(round(normal.inv_cdf(level) / normal.inv_cdf(1 - TRAINED_TAIL), 9) for level in levels)


def spread_loss(prediction: Tensor, spread: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
    """The pinball loss of the spreads below and above `prediction`. It does not move the median."""
    error = targets - prediction.detach()
    beyond = torch.stack([-error, error]) - spread
    return ((beyond.relu() - TRAINED_TAIL * beyond) * mask).sum() / mask.count_nonzero().clamp(min=1)


@dataclass(frozen=True)
class Distribution:
    """The line runs on straight past its outer knots, and stops at the bounds."""

    median: Tensor  # (window, lead, series)
    offsets: Tensor  # (knot, window, lead, series): each knot less the median, rising
    places: tuple[float, ...]  # the knots' multiples, with -1, 0 and 1 among them
    lowest: Tensor | None = None  # they broadcast to the median
    highest: Tensor | None = None

    @classmethod
    def of_spread(cls, median: Tensor, spread: Tensor) -> "Distribution":
        """From a model's (2, window, lead, series) distances to its 10th and 90th percentiles."""
        return cls(median, torch.stack([-spread[0], torch.zeros_like(median), spread[1]]), (-1.0, 0.0, 1.0))

    def of_windows(self, some: slice) -> "Distribution":
        lowest = self.lowest[some] if self.lowest is not None and self.lowest.dim() > 1 else self.lowest
        return replace(self, median=self.median[some], offsets=self.offsets[:, some], lowest=lowest)

    def bounded(self, values: Tensor) -> Tensor:
        values = values if self.lowest is None else torch.maximum(values, self.lowest)
        return values if self.highest is None else torch.minimum(values, self.highest)

    def offset_at(self, place: float) -> Tensor:
        return self.offsets[self.places.index(place)]

    def at(self, multiples: Sequence[float]) -> Tensor:
        """The values at one level, whose multiple is given once, or for each series. All lie between two knots."""
        middle = sum(multiples) / len(multiples)
        knot = sum(place < middle for place in self.places[1:-1])
        first, second = self.places[knot : knot + 2]
        share = self.median.new_tensor([(multiple - first) / (second - first) for multiple in multiples])
        offset = self.offsets[knot] * (1 - share) + self.offsets[knot + 1] * share
        return self.bounded(self.median + offset)

    def multiples(self, values: Tensor) -> Tensor:
        """Where `values` lie. One that several knots share gets the lowest of their multiples."""
        distance = values - self.median
        knot = (self.offsets[1:-1] < distance).sum(0, keepdim=True)
        first, second = self.offsets.gather(0, knot)[0], self.offsets.gather(0, knot + 1)[0]
        share = (distance - first) / (second - first).clamp(min=SMALLEST_GAP)
        places = distance.new_tensor(self.places)
        return torch.lerp(places[knot[0]], places[knot[0] + 1], share.clamp(-1e9, 1e9))

    def widened(self, factors: Tensor) -> "Distribution":
        """Stretched by `factors[0]` below the median and `factors[1]` above. Knots on the lower bound stay on it."""
        factor = torch.where(self.offsets < 0, factors[0], factors[1])
        if self.lowest is not None:
            factor = torch.where(self.median + self.offsets <= self.lowest, factor.clamp(min=1), factor)
        return replace(self, offsets=self.offsets * factor)
