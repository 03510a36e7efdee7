"""Features from everything but a series' own values: its inputs, its attributes, nearby series and the calendar.

Each reader says how many features it gives of the whole window, and how many at each lead.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sensorcast.data.clock import DAY

from .references import View
from .settings import STIDPlusSettings
from .window import TINY, Masked, even_bins, squashed, widening_bins

YEAR = 31_556_952  # seconds, on average
CATEGORY_WIDTH = 4
FARTHEST_INPUT = 8.0  # in deviations, so that a faulty reading cannot swamp a layer
CHANGE_GAIN = 2.0  # changes are smaller than the values, and say as much
HOLIDAY_GAIN = 2.0
NEXT_STEPS = (-2, -1, 1, 2)  # a known input is also read this many steps from each lead
NEWEST_BINS = 3
DAY_HARMONICS = 4


class Kinds(nn.Module):
    """Parts inputs into numbers and categories. Each category has an identity, and a gap has none."""

    def __init__(self, categories: Sequence[int]) -> None:
        super().__init__()
        self.number_places = [place for place, count in enumerate(categories) if not count]
        self.category_places = [place for place, count in enumerate(categories) if count]
        self.identities = nn.ParameterList(0.3 * torch.randn(CATEGORY_WIDTH, count) for count in categories if count)
        self.category_features = CATEGORY_WIDTH * len(self.category_places)

    def numbers(self, inputs: Masked) -> Masked:
        if self.category_places:
            inputs = Masked(*(part[self.number_places] for part in inputs))
        return Masked(inputs.values.clamp(-FARTHEST_INPUT, FARTHEST_INPUT), inputs.seen)

    def categories(self, inputs: Masked) -> list[Tensor]:
        """For each category input, (CATEGORY_WIDTH, ..., sample)."""
        found = []
        for place, table in zip(self.category_places, self.identities, strict=True):
            codes = inputs.values[place].long()
            found.append(table.index_select(1, codes.flatten()).view(-1, *codes.shape) * inputs.seen[place])
        return found


class Comparison(NamedTuple):
    numbers: Masked  # (input, step, sample)
    changes: Tensor  # (input, row, lead, sample): each number at each lead, less its value in each past row


class KnownInputs(nn.Module):
    """Holidays are the last of them. They last whole days, so the steps beside a lead are not read."""

    lookback_bins: Tensor
    horizon_bins: Tensor
    gains: Tensor

    def __init__(self, settings: STIDPlusSettings) -> None:
        super().__init__()
        self.steps = settings.input_len
        self.kinds = Kinds(settings.known)
        self.count = len(self.kinds.number_places)
        self.own = self.count - settings.holidays
        self.register_buffer("lookback_bins", widening_bins(self.steps, single=1, growth=2.5), persistent=False)
        self.register_buffer("horizon_bins", even_bins(settings.output_len, 4), persistent=False)
        gains = torch.tensor([1.0] * self.own + [HOLIDAY_GAIN] * settings.holidays)
        self.register_buffer("gains", gains[:, None, None], persistent=False)
        bins = len(self.lookback_bins) + len(self.horizon_bins)
        self.window_features = self.count * bins + self.kinds.category_features
        self.lead_features = 3 * self.count + (len(NEXT_STEPS) + 3) * self.own + self.kinds.category_features

    def compare(self, known: Masked, history: Masked, leads: Tensor) -> Comparison:
        """From (input, step, sample) `known` and the (input, row, lead, sample) `history` of `leads`."""
        numbers = self.kinds.numbers(known)
        before = self.kinds.numbers(history)
        now = Masked(*(part.index_select(1, self.steps + leads)[:, None] for part in numbers))
        changes = (now.values - before.values).mul_(before.seen).mul_(now.seen * self.gains[..., None])
        return Comparison(Masked(numbers.values * self.gains, numbers.seen), changes)

    def forward(self, known: Masked, compared: Comparison, view: View, leads: Tensor) -> tuple[Tensor, Tensor]:
        """The window's features and the leads'."""
        values, seen = compared.numbers
        places = self.steps + leads
        now = values.index_select(1, places)
        since_references = [CHANGE_GAIN * (compared.changes * shares).sum(1) for shares in view.row_shares]

        own = Masked(values[: self.own], seen[: self.own])
        own_now = now[: self.own]
        own_seen = own.seen.index_select(1, places)
        every_step = torch.arange(values.shape[1], device=leads.device)
        ages = places[:, None] - every_step
        lately = ((ages >= 0) & (ages < max(2, self.steps // 8))).to(values.dtype)
        before_origin = ((every_step >= self.steps // 2) & (every_step < self.steps)).to(values.dtype).expand_as(lately)
        beside = [(every_step == (places + shift).clamp(max=values.shape[1] - 1)[:, None]) for shift in NEXT_STEPS]
        spans = torch.cat([*(one.to(values.dtype) for one in beside), lately, before_origin])
        counts = spans @ own.seen
        means = (spans @ own.values / counts.clamp(min=1)).unflatten(1, (len(NEXT_STEPS) + 2, len(leads)))
        nearby_changes = (means - own_now[:, None]) * counts.clamp(max=1).view_as(means) * own_seen[:, None]

        categories = self.kinds.categories(known)
        of_window = [
            (self.lookback_bins @ values[:, : self.steps]).flatten(0, 1) / 2,
            (self.horizon_bins @ values[:, self.steps :]).flatten(0, 1) / 2,
            *(one[:, self.steps // 2 : self.steps].mean(1) for one in categories),
        ]
        of_leads = [
            now,
            *since_references,
            CHANGE_GAIN * nearby_changes.flatten(0, 1),
            1 - own_seen,
            *(one.index_select(1, places) for one in categories),
        ]
        return torch.cat(of_window), torch.cat(of_leads)


class PastInputs(nn.Module):
    bins: Tensor

    def __init__(self, settings: STIDPlusSettings) -> None:
        super().__init__()
        self.kinds = Kinds(settings.past)
        self.register_buffer("bins", widening_bins(settings.input_len, single=1, growth=2.5), persistent=False)
        numbers = len(self.kinds.number_places)
        self.window_features = numbers * (1 + len(self.bins)) + self.kinds.category_features * len(self.bins)

    def forward(self, past: Masked) -> Tensor:
        """From (input, step, sample)."""
        numbers = self.kinds.numbers(past)
        level = numbers.mean(1, keepdim=True)
        courses = [CHANGE_GAIN * numbers.less(level).values, *self.kinds.categories(past)]
        return torch.cat([level[:, 0] / 2, (self.bins @ torch.cat(courses)).flatten(0, 1)])


class StaticInputs(nn.Module):
    def __init__(self, settings: STIDPlusSettings) -> None:
        super().__init__()
        self.kinds = Kinds(settings.static)
        self.window_features = len(self.kinds.number_places) + self.kinds.category_features

    def forward(self, static: Masked) -> Tensor:
        """From (input, sample)."""
        return torch.cat([self.kinds.numbers(static).values, *self.kinds.categories(static)])


class NearbySeries(nn.Module):
    """How the look-back of each nearby series differs from the series' own, once it has the same level and swing."""

    bins: Tensor
    newest_bins: Tensor

    def __init__(self, settings: STIDPlusSettings) -> None:
        super().__init__()
        self.register_buffer("bins", widening_bins(settings.input_len, single=8, growth=1.3), persistent=False)
        newest = widening_bins(settings.input_len, single=1, growth=2.5)[:NEWEST_BINS]
        self.register_buffer("newest_bins", newest, persistent=False)
        self.window_features = len(self.bins) + settings.neighbours * len(newest)

    def forward(self, nearby: Masked, view: View) -> Tensor:
        """From (neighbour, step, sample)."""
        own = view.lookback.less(view.lookback.mean(0))
        others = nearby.less(nearby.mean(1, keepdim=True))
        stretch = own.size(0) / (others.size(1, keepdim=True) + 100 * TINY)
        both = others.seen * own.seen
        differences = Masked(squashed((others.values * stretch - own.values) * both / view.noise), both)
        return torch.cat([self.bins @ differences.mean(0), (self.newest_bins @ differences.values).flatten(0, 1) / 2])


class Calendar(nn.Module):
    """The time of day, the weekday and the time of year, as far as the step lets them vary."""

    def __init__(self, settings: STIDPlusSettings) -> None:
        super().__init__()
        self.day_harmonics = DAY_HARMONICS if settings.seconds < DAY else 0
        self.weekdays = 7 if settings.seconds <= DAY else 0
        self.year_harmonics = 0
        if settings.time_of_year:
            self.year_harmonics = 1 if settings.seconds <= DAY else 3
        self.lead_features = 2 * self.day_harmonics + self.weekdays + 2 * self.year_harmonics

    def forward(self, times: Tensor) -> Tensor:
        """From (lead, sample) seconds on the local clock."""
        days = torch.arange(self.weekdays, device=times.device)[:, None, None]
        of_day = _harmonics(times, DAY, self.day_harmonics)
        of_year = _harmonics(times, YEAR, self.year_harmonics)
        return torch.cat([of_day, (weekday_of(times) == days).float(), of_year / 2])


def weekday_of(times: Tensor) -> Tensor:
    """0 for Monday. 1970 began on a Thursday."""
    return (times // DAY + 3) % 7


def _harmonics(times: Tensor, period: int, count: int) -> Tensor:
    turns = torch.arange(1, count + 1, device=times.device)[:, None, None]
    angles = (times % period).float() * (turns * (2 * math.pi / period))
    return torch.cat([angles.cos(), angles.sin()])
