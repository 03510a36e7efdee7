"""A series in its own terms: its level, its noise, and what its past days and weeks say of the horizon.

Each past row is moved to the look-back's level. A *reference* is a weighted mean of those rows, in which rows that ran
like the look-back count for more. The first reference is the *base*, which the decoder corrects. It does so with
*anchors*: departures from the base that often matter, such as the last value's. The small factors below bring each
feature to a size near 1.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from sensorcast.data.clock import DAY

from .settings import STIDPlusSettings
from .window import TINY, Masked, Window, squashed, widening_bins

REFERENCES = 3  # all rows by likeness, the latest row, and the rows of the longest period
LEVELS = 4  # means of the look-back that reach ever further back
OTHER_ANCHORS = 6
ANCHORS = (REFERENCES - 1) + (LEVELS - 1) + LEVELS + REFERENCES + OTHER_ANCHORS
LEAD_FEATURES = ANCHORS + 4
STATISTICS = 7 + (LEVELS - 1)
LIKENESSES = 4

ANCHOR_KNEE = 4.0  # in units of noise
LEARNING_GAIN = 3.0  # so that the rows' few weights learn sooner than the rest
THINNING = 5  # statistics of the past rows as a whole take one step in so many
LEAST_NOISE = 0.01  # as a share of the swing
STEP_CASES = 2  # in the noise, the change over one step counts as much as this many comparisons with a past row
LOG_FLOOR = 0.1
STILL_NOISE = 0.1  # in the run's units, for a window in which nothing varies


class View(NamedTuple):
    """What one window says of each sample. Features have no unit."""

    centre: Tensor  # (sample,) the recent level
    noise: Tensor  # (sample,) how far the look-back strays from its past rows
    zero_share: Tensor  # (sample,) of the look-back, for a series that is never negative
    lookback: Masked  # (step, sample), less the centre
    base: Tensor  # (lead, sample), less the centre and in units of noise
    anchors: Tensor  # (anchor, lead, sample), in units of noise
    row_shares: Tensor  # (reference, row, lead, sample): each row's share in the first two references
    lead_features: Tensor  # (LEAD_FEATURES, lead, sample)
    window_features: Tensor  # (feature, sample)
    statistics: Tensor  # (STATISTICS, sample)


class _Rows(NamedTuple):
    """How each past row compares with the look-back. A last, flat row stands for having no season."""

    differences: Masked  # (row, step, sample): the look-back less the row, once the row is moved to its level
    offset: Tensor  # (row, sample): how far it was moved
    distance: Tensor  # (row, sample): the mean size of the differences
    overlap: Tensor  # (row, sample): how many steps both have


class _Scale(NamedTuple):
    """Each is (sample,)."""

    noise: Tensor
    swing: Tensor  # how far the series moves about its level
    recent_swing: Tensor  # the same, in the look-back alone
    step: Tensor  # how far it moves in one step
    still: Tensor  # 1 if it does not move at all
    height: Tensor  # the centre's, above zero
    nearness: Tensor  # the swing as a share of the height, or 0 for a series that can be negative


class _Course(NamedTuple):
    """Where the series has been and may go, less the centre."""

    lookback: Masked
    references: Tensor  # (reference, lead, sample)
    offsets: Tensor  # (reference, sample): how far its rows were moved
    departure: Masked  # (step, sample): the look-back less the base
    highest: Tensor  # (sample,)


def starting_logits(fold: dict[str, int]) -> Tensor:
    """(reference, row, weekday): how much each row counts before anything is learnt."""
    rows = [(period, lag) for period, count in fold.items() for lag in range(count, 0, -1)]
    rows = rows or [("none", 1)]  # an empty row stands in
    logits = torch.zeros(REFERENCES, len(rows) + 1, 7)
    for place, (period, lag) in enumerate(rows):
        weekdays = torch.arange(7)
        unlike_day = ((weekdays - lag) % 7 < 5) != (weekdays < 5)
        logits[0, place] = -0.15 * lag - (unlike_day.float() if period == "day" else 0)
        logits[1, place] = -2 * lag if period == rows[0][0] else -6
        logits[2, place] = 0 if period == rows[-1][0] else -4
    logits[:, -1] = torch.tensor([[-1], [-10], [-1]])
    return logits


class References(nn.Module):
    fine_bins: Tensor
    coarse_bins: Tensor
    recent: Tensor
    level_weights: Tensor
    first_logits: Tensor
    first_tastes: Tensor

    def __init__(self, settings: STIDPlusSettings, known_numbers: int) -> None:
        super().__init__()
        steps = self.steps = settings.input_len
        self.leads = settings.output_len
        self.by_weekday = settings.seconds < DAY
        ages = torch.arange(steps - 1, -1, -1.0)
        first_logits = starting_logits(settings.fold)
        first_tastes = torch.zeros(REFERENCES, LIKENESSES + known_numbers)
        first_tastes[0, 0] = -2  # the base weighs a row by the inverse square of its distance
        first_tastes[:, 3] = 1  # and all weigh it by its overlap
        buffers = {
            "fine_bins": widening_bins(steps, single=8, growth=1.3),
            "coarse_bins": widening_bins(steps, single=1, growth=2.5),
            "recent": torch.where(ages < steps / 2, 1.0, 1e-3)[None],  # the older half counts if the newer is missing
            "level_weights": torch.stack([(1 + ages / reach) ** -4 for reach in (0.1, 4, steps / 2, torch.inf)]),
            "first_logits": first_logits,
            "first_tastes": first_tastes,
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer, persistent=False)
        learns = settings.learns_weights
        self.tastes = nn.Parameter(torch.zeros_like(first_tastes), learns)
        self.row_logits = nn.Parameter(torch.zeros_like(first_logits[..., :1]), learns)
        self.weekday_logits = nn.Parameter(torch.zeros_like(first_logits), learns) if self.by_weekday else None
        self.window_features = 2 * len(self.fine_bins) + len(self.coarse_bins) + REFERENCES + STATISTICS

    def _compare(self, lookback: Masked, rows: Masked) -> _Rows:
        both = rows.seen[:, : self.steps] * lookback.seen
        gaps = Masked((lookback.values - rows.values[:, : self.steps]).mul_(both), both)
        offset = (self.recent @ gaps.values) / (self.recent @ both + TINY)
        differences = gaps.less(offset)
        overlap = both.sum(1)
        distance = differences.values.abs().sum(1) / (overlap - 1).clamp(min=1)
        return _Rows(differences, offset[:, 0], distance, overlap)

    def _weights(self, rows: _Rows, noise: Tensor, weekday: Tensor, unlike_inputs: Tensor | None) -> Tensor:
        """(reference, row, sample)."""
        distance = rows.distance / noise + 0.1 + 2 / (rows.overlap + 0.5)  # a short overlap proves little
        offset = rows.offset / noise
        likenesses = torch.stack(
            [
                distance.log(),
                (distance + offset.abs()).log(),
                0.3 * squashed(offset),
                (rows.overlap / self.steps + 0.02).log(),
            ]
        )
        if unlike_inputs is not None:
            likenesses = torch.cat([likenesses, nn.functional.pad(unlike_inputs, (0, 0, 0, 1))])
        learnt = self.row_logits if self.weekday_logits is None else self.row_logits + self.weekday_logits
        logits = (self.first_logits + LEARNING_GAIN * learnt).index_select(2, weekday)
        tastes = self.first_tastes + LEARNING_GAIN * self.tastes
        return (logits + (tastes @ likenesses.flatten(1)).view_as(logits)).softmax(1) + 1e-9

    def _levels(self, series: Masked) -> Tensor:
        return self.level_weights @ series.values / (self.level_weights @ series.seen + 1e-15)

    def _scale(self, window: Window, past: Masked, centre: Tensor, rows: _Rows) -> _Scale:
        """`past` holds values of the past rows, less the centre."""
        values, seen = window.lookback
        pairs = seen[1:] * seen[:-1]
        step = Masked((values[1:] - values[:-1]) * pairs, pairs).size(0)
        recent_swing = rows.distance[-1]
        swing = (recent_swing + past.size((0, 1))) / 2
        cases = (rows.overlap[:-1] - 1).clamp(min=0)
        noise = ((rows.distance[:-1] * cases).sum(0) + STEP_CASES * step) / (cases.sum(0) + STEP_CASES)
        noise = noise + swing * (LEAST_NOISE + 2 / (1 + seen.sum(0)) ** 2)  # an empty look-back leaves the swing
        still = (swing <= 10 * TINY * centre.abs() + TINY**2).to(noise.dtype)  # all that varies is rounding
        noise = noise + STILL_NOISE * still
        swing = swing + 0.2 * noise
        height = centre - window.zero
        nearness = window.nonnegative * swing / (height.abs() + 0.3 * swing)
        return _Scale(noise, swing, recent_swing, step, still, height, nearness)

    def _anchors(self, course: _Course, scale: _Scale, nonnegative: Tensor, lead_share: Tensor) -> Tensor:
        """(ANCHORS, lead, sample), in units of noise."""
        base = course.references[0]
        offset = course.offsets[0]
        levels = self._levels(course.lookback)
        departures = self._levels(course.departure)
        # Series that come near zero, such as counts, tend to change in proportion to their value.
        old_height = scale.height - offset
        proportion = (base + scale.height - offset) / torch.maximum(old_height.abs(), 0.3 * scale.swing)
        excess = (proportion.clamp(-1, 5) - 1) * nonnegative
        others = [
            excess * offset,  # the change of level, had it been in proportion
            excess * departures[1],  # likewise for the last steps' departure
            0.3 * (base + scale.height) * (10 * scale.nearness).clamp(max=1),  # the whole value, to switch it off
            (levels[1] - levels[-1]) * lead_share,  # the look-back's trend
            base.mean(0).expand_as(base),  # the drift that the past rows bring
            0.3 * (course.highest - base),
        ]
        at_every_lead = torch.cat([departures, course.offsets])[:, None].expand(-1, len(lead_share), -1)
        anchors = [course.references[1:] - base, levels[:-1, None] - base, at_every_lead, torch.stack(others)]
        return squashed(torch.cat(anchors) / scale.noise, ANCHOR_KNEE)

    def _statistics(self, strays: Masked, scale: _Scale, zero_share: Tensor) -> Tensor:
        """(STATISTICS, sample). `strays` is the look-back's departure from the base, in units of noise."""
        ratios = [
            scale.noise / scale.swing,
            scale.recent_swing / scale.swing + LOG_FLOOR,
            scale.step / scale.noise + LOG_FLOOR,
            (scale.nearness + 0.02).sqrt(),
        ]
        stray_sizes = self._levels(Masked(strays.values.abs(), strays.seen))[1:]
        persistence = (strays.values[1:] * strays.values[:-1]).sum(0) / (strays.values.square().sum(0) + TINY)
        others = [2 * persistence - 1, 2 * zero_share, strays.seen.mean(0) - 1 - 2 * scale.still]
        return torch.cat([torch.stack(ratios).log(), (stray_sizes + LOG_FLOOR).log(), torch.stack(others)])

    def forward(self, window: Window, leads: Tensor, weekday: Tensor, unlike_inputs: Tensor | None) -> View:
        """The view of `leads`.

        Args:
            window: The series' own values.
            leads: (lead,) places in the horizon.
            weekday: (sample,) that of the horizon, with 0 for Monday.
            unlike_inputs: (input, row, sample) how far each row's known inputs are from the horizon's.
        """
        values, seen = window.lookback
        past = Masked(*(part[:, ::THINNING] for part in window.rows))
        fallback = TINY * past.mean((0, 1))  # counts only if the whole look-back is missing
        centre = ((self.recent @ values)[0] + fallback) / ((self.recent @ seen)[0] + TINY)
        lookback = window.lookback.less(centre)
        past = past.less(centre)

        flat_row = centre.expand_as(window.rows.values[:1])
        every = Masked(*map(torch.cat, zip(window.rows, (flat_row, torch.ones_like(flat_row)), strict=True)))
        rows = self._compare(window.lookback, every)
        scale = self._scale(window, past, centre, rows)
        noise = scale.noise

        weights = self._weights(rows, noise, weekday, unlike_inputs)
        ahead = Masked(*(part.index_select(1, self.steps + leads) for part in every))
        ahead = ahead.less(centre - rows.offset[:, None])
        sums, counts = (weights[:, :, None] * torch.cat(ahead, dim=1)).sum(1).chunk(2, dim=1)
        # The weights learn through the base and the anchors alone, which keeps a training step short.
        fixed = weights.detach()
        sums_behind, counts_behind = ((fixed[0, :, None] * part).sum(0) for part in rows.differences)
        course = _Course(
            lookback=lookback,
            references=sums / counts,
            offsets=(weights * rows.offset).sum(1),
            departure=Masked(sums_behind / (counts_behind + TINY**2), seen),
            highest=torch.maximum(past.values.amax((0, 1)), lookback.values.amax(0)),
        )
        lead_share = ((leads + 1) / self.leads)[:, None]
        anchors = self._anchors(course, scale, window.nonnegative, lead_share)

        base = course.references[0].detach()
        row_shares = fixed[:2, :-1, None] * ahead.seen[:-1]
        row_shares = row_shares / (row_shares.sum(1, keepdim=True) + TINY**2)
        scatter = (row_shares[0] * (ahead.values[:-1] - base).abs()).sum(0)
        about_lead = [
            squashed(base / scale.swing),
            (scatter / noise + LOG_FLOOR).log() / 2,
            ahead.seen.mean(0),
            lead_share.log().expand_as(base) / 2,
        ]
        strays = Masked(course.departure.values / noise, seen)
        zero_share = ((values <= window.zero + TINY).to(seen.dtype) * seen * window.nonnegative).mean(0)
        statistics = self._statistics(strays, scale, zero_share)
        window_features = [
            self.fine_bins @ squashed(lookback.values / scale.swing),
            self.fine_bins @ squashed(strays.values),
            self.coarse_bins @ (1 - seen),
            squashed(course.offsets.detach() / noise),
            statistics,
        ]
        return View(
            centre=centre,
            noise=noise,
            zero_share=zero_share,
            lookback=lookback,
            base=course.references[0] / noise,
            anchors=anchors,
            row_shares=row_shares,
            lead_features=torch.cat([anchors.detach() / 2, torch.stack(about_lead)]),
            window_features=torch.cat(window_features),
            statistics=statistics,
        )
