"""Extremes, ensembles and quantiles, against values worked out by hand or from a known distribution."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sensorcast.metrics.calibration import Calibration, fitted_cutoffs, fitted_table
from sensorcast.metrics.distribution import Distribution, spread_loss
from sensorcast.metrics.ensemble import Ensemble
from sensorcast.metrics.errors import Errors
from sensorcast.metrics.extremes import Extremes, dependence_index
from sensorcast.metrics.probabilistic import Histograms, Intervals
from sensorcast.metrics.tally import Outcome

ONE = torch.ones(1)
THRESHOLDS = np.array([[[-9, -4, -3, -2, 2, 3, 4, 9]]], np.float32)


def outcome(prediction, targets, mask=None, **more):
    prediction, targets = (torch.as_tensor(x, dtype=torch.float32).view(-1, 1, 1) for x in (prediction, targets))
    mask = torch.ones_like(targets, dtype=torch.bool) if mask is None else torch.tensor(mask).view(-1, 1, 1)
    zeros = torch.zeros(len(targets), dtype=torch.long)
    return Outcome(0, zeros, zeros, targets, prediction, targets, mask, **more)


def fed(tally, batch):
    tally.add(batch)
    return tally


def test_extremes_count_both_tails_strictly_and_say_when_there_are_none():
    # Two hits, a miss, a miss in the wrong tail, a tie, a false alarm, a calm hour and an unscored one.
    batch = outcome([3, -3, 0, -3, 2, 5, 0, 3], [3, -5, 4, 3, 2, 0, 0, 3], [True] * 7 + [False])
    scores = fed(Extremes(1, THRESHOLDS, ONE), batch).scores(slice(None), 0)
    assert (scores["SEDI_90"], scores["false_alarm_ratio_90"], scores["frequency_bias_90"]) == (0.5, 0.5, 1.0)
    assert scores["upper_hit_rate_90"] == pytest.approx(1 / 3)
    assert scores["SEDI_99.5"] is scores["frequency_bias_99.5"] is scores["ferro_SEDI_99.5"] is None


def test_the_dependence_index_is_zero_without_skill():
    assert dependence_index(0.3, 0.3) == pytest.approx(0)
    assert dependence_index(0.9, 0.1) == pytest.approx(math.log(1 / 81) / math.log(0.0081))


def test_direction_has_a_circular_error_too():
    errors = fed(Errors(1, ONE, {"MAE"}, circular=True), outcome([359, 90], [1, 100]))
    assert [errors.score(name, slice(None), 0, physical=True) for name in ("MAE", "circular_MAE")] == [184, 6]


def test_ensemble_scores_leave_out_an_absent_member():
    members = torch.tensor([0.0, 4.0, torch.nan]).view(3, 1, 1, 1)
    assert fed(Ensemble(ONE), outcome([2], [1], members=members)).scores() == {
        "CRPS": 1.0,
        "fair_CRPS": 0.0,
        "best_member_MAE": 1.0,
    }


def normal(seed, size=40_000):
    """Standard normal errors around a moving median, with spreads that are wrong by a factor of 3."""
    median, error = torch.randn(2, size, generator=torch.Generator().manual_seed(seed))
    return outcome(
        median,
        median + error,
        distribution=Distribution.of_spread(median.view(-1, 1, 1), torch.full((2, size, 1, 1), 3.0)),
    )


@pytest.fixture(scope="module")
def calibration():
    histograms = fed(Histograms(1, THRESHOLDS, ONE), normal(0))
    return Calibration(fitted_table(histograms["errors"]), fitted_cutoffs(histograms["thresholds"]))


def test_calibrated_intervals_score_as_the_true_distribution_does(calibration):
    scores = fed(Intervals(calibration, ONE), normal(1)).scores()
    assert scores == pytest.approx({"CRPS": 1 / math.sqrt(math.pi), "coverage_80": 0.8, "width_80": 2.563}, rel=0.02)
    assert calibration.chance(np.array([1.645 / 3, 0, -1 / 3])) == pytest.approx([0.05, 0.5, 0.841], abs=0.01)


def test_warnings_come_as_often_as_events(calibration):
    scores = fed(Histograms(1, THRESHOLDS, ONE), normal(1)).warning_scores(calibration, 0)
    assert scores["warning_frequency_bias_90"] == pytest.approx(1, abs=0.08)
    assert 0.35 < scores["warning_hit_rate_90"] < 0.5


@given(st.lists(st.floats(0.001, 0.999), min_size=2, max_size=9), st.floats(1e-3, 1e3), st.floats(1e-3, 1e3))
def test_quantiles_never_cross_and_agree_with_chances(calibration, levels, below, above):
    median, spread = torch.zeros(1, 1, 1), torch.tensor([below, above]).view(2, 1, 1, 1)
    distribution = Distribution.of_spread(median, spread)
    found = calibration.quantiles(distribution, sorted(levels))
    assert (found.diff(dim=0) >= 0).all()
    chances = calibration.chance(np.stack([distribution.multiples(value) for value in found])).ravel()
    assert 1 - chances == pytest.approx(sorted(levels), abs=1e-3)


def test_spreads_learn_the_outer_deciles_and_leave_the_median_alone():
    targets, median = torch.linspace(-1, 1, 2001).view(-1, 1, 1), torch.zeros(2001, 1, 1, requires_grad=True)
    spread = torch.tensor([0.8, 0.5], requires_grad=True)
    spread_loss(median, spread.view(2, 1, 1, 1), targets, torch.ones_like(targets).bool()).backward()
    assert spread.grad.tolist() == pytest.approx([0, -0.15], abs=1e-3)
    assert median.grad is None
