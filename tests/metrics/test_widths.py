"""Distributions with many knots, and the widths that each series' errors ask for."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sensorcast.metrics.calibration import Calibration, normal_table
from sensorcast.metrics.distribution import Distribution, normal_multiples
from sensorcast.metrics.tally import Outcome
from sensorcast.metrics.widths import Misses

LEVELS = (0.02, 0.1, 0.3, 0.5, 0.8, 0.9, 0.97)
AT_ITS_WORD = Calibration(normal_table(1), np.zeros((1, 2), int))


def through(knots, lowest=None):
    knots = torch.tensor(knots).view(-1, 1, 1, 1)
    return Distribution(knots[3], knots - knots[3], normal_multiples(LEVELS), lowest)


def factors(errors, distribution):
    zeros = torch.zeros(len(errors), dtype=torch.long)
    misses = Misses(torch.ones(errors.shape[2]))
    misses.add(Outcome(0, zeros, zeros, errors, 0 * errors, errors, errors.isfinite(), distribution))
    return misses.factors_wanted(1.0)


@given(st.lists(st.floats(0.01, 50), min_size=7, max_size=7))
def test_a_model_gets_its_own_quantiles_back(steps):
    knots = np.cumsum(steps).astype(np.float32).tolist()
    found = AT_ITS_WORD.quantiles(through(knots), LEVELS[1:-1])
    assert found.flatten().tolist() == pytest.approx(knots[1:-1], rel=1e-4)


def test_a_mostly_zero_series_keeps_its_mass_at_zero_however_it_is_stretched():
    rain = through([0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 3.0], torch.zeros(1))
    showers = through([0.0, 0.0, 0.0, 1.0, 2.0, 3.0, 5.0], torch.zeros(1))
    for factor in (0.5, 1.0, 2.0):
        for distribution, chance in ((rain, 0.1), (showers, 0.7)):
            stretched = distribution.widened(torch.full((2, 1), factor))
            assert AT_ITS_WORD.quantiles(stretched, [0.01, 0.1]).flatten().tolist() == [0, 0]
            found = AT_ITS_WORD.chance(stretched.multiples(torch.full((1, 1, 1), 1e-4)).numpy()).item()
            assert found == pytest.approx(chance, abs=0.01) or (factor > 1 and distribution is showers)


def test_each_series_gets_the_width_of_its_own_errors_and_a_short_one_that_of_all():
    errors = torch.randn(8000, 1, 3, generator=torch.Generator().manual_seed(0)) * torch.tensor([0.6, 2.0, 9.0])
    errors[2:, :, 2] = torch.nan
    found = factors(errors, Distribution.of_spread(torch.zeros(8000, 1, 3), torch.full((2, 8000, 1, 3), 1.2816)))
    assert found[:, :2] == pytest.approx(np.array([[0.6, 2.0]] * 2), rel=0.06)
    assert (found[:, 2] > 0.6).all() and (found[:, 2] < 2).all()
