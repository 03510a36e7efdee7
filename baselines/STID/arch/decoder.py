"""A small MLP that every lead shares. It weighs the anchors, and sets the quantiles about the median."""

import torch
from torch import Tensor, nn
from torch.nn.functional import relu, silu

from sensorcast.ops.tracing import is_exporting

from .references import ANCHORS, View
from .settings import STIDPlusSettings
from .window import TINY, Window

LEVELS = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
MEDIAN = LEVELS.index(0.5)
ANCHOR_GAIN = 0.3  # the weights that depend on the window move more slowly than those that depend on the lead alone
WIDEST_LOG = 6.0
BELOW_ZERO = 0.1  # in units of noise
BELOW_MANY_ZEROS = 0.5  # more, for a look-back that is all zeros
FEWEST_SAMPLES = 32
FORECASTS_AT_ONCE = 4096  # of one sample at one lead. So many fit a CPU's cache


def normal_steps() -> Tensor:
    """(level, step): the sums that take the median to each quantile, if the steps are those of a normal law."""
    places = torch.distributions.Normal(0, 1).icdf(torch.tensor(LEVELS))
    steps = torch.zeros(len(LEVELS), len(LEVELS))
    for level in range(MEDIAN):
        steps[: level + 1, level] = places[level] - places[level + 1]
    for level in range(MEDIAN + 1, len(LEVELS)):
        steps[level:, level] = places[level] - places[level - 1]
    return steps


def _weights(members: int, outputs: int, inputs: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(members, outputs, inputs).uniform_(-1, 1) / inputs**0.5)


class Decoder(nn.Module):
    steps: Tensor
    step_logs: Tensor
    levels: Tensor

    def __init__(self, settings: STIDPlusSettings, features: int) -> None:
        super().__init__()
        members, width = settings.members, settings.decoder_width
        self.first = _weights(members, width, features)
        self.lead_emb = nn.Parameter(torch.zeros(members, width, settings.output_len, 1))
        self.second = _weights(members, width, width)
        self.second_bias = nn.Parameter(torch.zeros(members, width, 1))
        outputs = ANCHORS + 1 + len(LEVELS)
        self.last = nn.Parameter(torch.zeros(members, outputs, width))
        self.last_bias = nn.Parameter(torch.zeros(members, outputs, 1))
        self.direct = nn.Parameter(torch.zeros(members, ANCHORS, settings.output_len, 1))

        step_logs = torch.eye(len(LEVELS)) / 2
        step_logs[:, MEDIAN] = 1  # the median has no step, so its output widens all the others
        self.register_buffer("step_logs", step_logs, persistent=False)
        self.register_buffer("steps", normal_steps(), persistent=False)
        self.register_buffer("levels", torch.tensor(LEVELS)[:, None, None], persistent=False)

    def forward(self, features: Tensor, modulation: Tensor, view: View, leads: Tensor) -> Tensor:
        """(member, level, lead, sample) quantiles, less the centre and in units of noise.

        Args:
            features: (feature, lead, sample).
            modulation: (member, 2, width, sample): a gain and a shift for each unit, from the whole window.
            view: Gives the base and the anchors.
            leads: (lead,) places in the horizon.
        """
        by_sample = features, modulation, view.base, view.anchors
        if self.training or is_exporting() or not features.is_cpu:
            return self._quantiles(leads, *by_sample)
        samples = max(FEWEST_SAMPLES, FORECASTS_AT_ONCE // len(leads))
        pieces = zip(*(tensor.split(samples, dim=-1) for tensor in by_sample), strict=True)
        return torch.cat([self._quantiles(leads, *piece) for piece in pieces], dim=-1)

    def _quantiles(self, leads: Tensor, features: Tensor, modulation: Tensor, base: Tensor, anchors: Tensor) -> Tensor:
        grid = features.shape[1:]
        hidden = (self.first.flatten(0, 1) @ features.flatten(1)).view(*self.first.shape[:2], *grid)
        hidden = hidden + self.lead_emb.index_select(2, leads).to(hidden.dtype)
        gain, shift = modulation[:, :, :, None].unbind(1)
        hidden = silu(torch.addcmul(shift, hidden, 1 + gain)).flatten(2)
        hidden = hidden + silu(torch.baddbmm(self.second_bias, self.second, hidden))
        outputs = torch.baddbmm(self.last_bias, self.last, hidden).float()

        with torch.autocast(features.device.type, enabled=False):
            weights, correction, logs = outputs.split([ANCHORS, 1, len(LEVELS)], dim=1)
            weights = self.direct.index_select(2, leads).add(weights.unflatten(2, grid), alpha=ANCHOR_GAIN)
            median = base + (weights * anchors).sum(1, keepdim=True) + correction.unflatten(2, grid)
            from_median = self.steps @ (self.step_logs @ logs).clamp(max=WIDEST_LOG).exp()
            return median + from_median.unflatten(2, grid)

    def loss(self, quantiles: Tensor, window: Window, view: View, leads: Tensor) -> Tensor:
        """Twice the mean quantile loss of the members, each on its own."""
        targets, seen = (part.index_select(0, leads) for part in window.targets)
        # A zero is learnt as a little less, so that the quantiles which belong at zero are floored to exactly that.
        at_zero = window.nonnegative * (targets <= window.zero + TINY)
        depth = BELOW_ZERO + BELOW_MANY_ZEROS * view.zero_share
        errors = (targets - view.centre) / view.noise - depth * at_zero - quantiles
        losses = torch.addcmul(relu(-errors), errors, self.levels).sum((0, 1))
        weights = seen * view.noise.clamp(max=2).sqrt()  # noisy windows count for more, but do not drown the others
        return 2 * (losses * weights).sum() / (len(quantiles) * len(LEVELS) * weights.sum().clamp(min=TINY))
