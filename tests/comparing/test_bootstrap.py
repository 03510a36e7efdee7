import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from sensorcast.metrics.bootstrap import mae_difference, paired_interval

TRIALS = 500


def errors(random, origins, persistence, horizon=1):
    """An AR(1), summed over overlapping windows as a forecast's errors are."""
    running = lfilter([1], [1, -persistence], random.standard_normal(origins + 1000)).cumsum()
    return (running[horizon:] - running[:-horizon])[-origins:]


CASES = {
    "independent": (1, lambda random: errors(random, 300, 0)),
    "short and persistent": (12, lambda random: errors(random, 500, 0.95)),
    "persistent": (12, lambda random: errors(random, 3560, 0.95, 12)),
    "near a random walk": (12, lambda random: errors(random, 3560, 0.99, 12)),
    "long windows": (120, lambda random: errors(random, 1000, 0.5, 120)),
    "three horizons of data": (120, lambda random: errors(random, 360, 0, 120)),
    "a drift under noise": (12, lambda random: errors(random, 3560, 0.99) + 20 * errors(random, 3560, 0)),
    "absolute errors": (12, lambda random: abs(errors(random, 2000, 0.9, 12)) - abs(errors(random, 2000, 0.9, 12))),
}


@pytest.mark.parametrize("case", CASES)
def test_with_no_true_difference_the_interval_covers_zero_about_95_times_in_100(case):
    (horizon, draw), random = CASES[case], np.random.default_rng(0)
    found = [paired_interval(series, np.ones(len(series)), horizon) for series in (draw(random) for _ in range(TRIALS))]
    assert 0.92 <= np.mean([one.low <= 0 <= one.high for one in found]) <= 0.98
    assert min(one.block for one in found) >= horizon


def test_a_real_difference_is_found():
    random = np.random.default_rng(0)
    standard_error = 1 / (1 - 0.8) / np.sqrt(4000)
    found = [paired_interval(errors(random, 4000, 0.8) + 4 * standard_error, np.ones(4000)) for _ in range(50)]
    assert np.mean([one.low > 0 for one in found]) > 0.85


@given(st.integers(2, 400), st.integers(1, 30), st.floats(-5, 5), st.integers(0, 99))
def test_the_interval_is_of_the_pooled_difference_and_follows_a_shift(origins, horizon, shift, seed):
    random = np.random.default_rng(seed)
    count = np.append(random.integers(0, 9, origins - 1), 3).astype(float)
    difference = count * random.standard_normal(origins)
    one, moved = (paired_interval(sums, count, horizon) for sums in (difference, -difference + shift * count))
    assert one.value == pytest.approx(difference.sum() / count.sum())
    if origins < 2 * horizon:
        assert one[1:] == (None, None, None)
    elif origins > 20:
        assert (moved.low, moved.high) == pytest.approx((shift - one.high, shift - one.low), rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("gap", [0.0, 0.3])
def test_a_constant_difference_has_no_width(gap):
    assert paired_interval(np.full(100, 7 * gap), np.full(100, 7.0))[:3] == pytest.approx((gap, gap, gap))


WEEK = 168


@given(st.integers(2, 200), st.integers(0, 99))
def test_the_interval_holds_only_possible_differences(origins, seed):
    one, other = np.random.default_rng(seed).pareto(1.0, (2, origins))
    found = mae_difference(one, other, np.ones(origins))
    assert -other.mean() - 1e-9 <= found.low <= found.value <= found.high <= one.mean() + 1e-9


def test_a_weekly_cycle_in_the_difference_is_not_taken_for_chance():
    random, origins = np.random.default_rng(0), 11 * WEEK
    cycle = 3 * np.sin(2 * np.pi * np.arange(origins) / WEEK)
    found = [paired_interval(cycle + errors(random, origins, 0), np.ones(origins), 24, WEEK) for _ in range(200)]
    assert 0.9 <= np.mean([one.low <= 0 <= one.high for one in found]) <= 0.99
    assert np.mean([one.high - one.low for one in found]) < 6 / np.sqrt(origins)  # 3.9 if the variance were known


@pytest.mark.parametrize("task", ["price_np", "price_fr"])
def test_real_prices_tell_a_flat_forecast_from_a_blend_of_past_days(real_data, task):
    file = real_data.parent / "arena" / f"{task}.parquet"
    if not file.exists():
        pytest.skip("the hourly prices are not beside SENSORCAST_TEST_DATA")
    prices = pd.read_parquet(file)["y"].to_numpy(float)
    steps = np.arange(WEEK, len(prices) - 24)[:, None] + np.arange(24)
    last = prices[steps[:, :1] - 1]
    blend = (prices[steps - 24] + prices[steps - WEEK] + last) / 3
    worse, better = (np.abs(prices[steps] - forecast).mean(1) for forecast in (last, blend))
    for weeks, power in ((52, 1.0), (8, 0.7)):
        length = weeks * WEEK
        periods = [slice(start, start + length) for start in range(0, len(steps) - length, length // 2)]
        found = [mae_difference(worse[one], better[one], np.ones(length), 24, WEEK) for one in periods]
        assert np.mean([one.low > 0 for one in found]) >= power
        assert all(one.low > -better[period].mean() for one, period in zip(found, periods, strict=True))
