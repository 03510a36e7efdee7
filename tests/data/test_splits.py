"""Which windows each split gets."""

from itertools import pairwise

import numpy as np
import pytest
from helpers import tiny_config, tiny_panel, tiny_values
from hypothesis import given
from hypothesis import strategies as st

from sensorcast.data.splits import WORDS, WindowIndex, make_split
from sensorcast.data.task import Task
from sensorcast.errors import UserError
from sensorcast.runners.sampling import PADDING, EpochSampler

STEPS, LENGTHS = st.integers(300, 900), st.tuples(st.integers(1, 14), st.integers(1, 14))
RATIOS = st.sampled_from([(0.6, 0.2, 0.2), (0.7, 0.1, 0.2), (0.5, 0.3, 0.2)])


def origins(steps, lengths, ratios, overlap, dates=None):
    split = make_split(tiny_panel(np.ones((steps, 1))), lengths, ratios, dates, overlap)
    return [split.origins(part, lengths[1]) for part in WORDS]


def test_pems08_has_the_release_counts():
    assert [len(part) for part in origins(17856, (12, 12), (0.6, 0.2, 0.2), True)] == [10702, 3571, 3560]


@given(STEPS, LENGTHS, RATIOS)
def test_overlap_gives_every_window_in_the_release_ranges(steps, lengths, ratios):
    (past, future), a = lengths, int(steps * ratios[0])
    b = a + int(steps * ratios[1])
    spans = [(0, a + future), (a - past + 1, b + future), (b - past + 1, steps)]
    assert origins(steps, lengths, ratios, True) == [range(first + past, stop - future + 1) for first, stop in spans]


@given(STEPS, LENGTHS, RATIOS)
def test_windows_shares_out_the_list_of_windows_by_rounding(steps, lengths, ratios):
    every, parts = range(lengths[0], steps - lengths[1] + 1), origins(steps, lengths, ratios, "windows")
    assert [origin for part in parts for origin in part] == list(every)
    assert [len(part) for part in parts[:2]] == [round(len(every) * ratio) for ratio in ratios[:2]]


@given(STEPS, LENGTHS, RATIOS, st.sampled_from([True, "windows", "inputs", False]), st.booleans())
def test_splits_share_targets_only_when_they_overlap(steps, lengths, ratios, overlap, dated):
    parts = origins(steps, lengths, ratios, overlap, ["2020-01-06", "2020-01-09"] if dated else None)
    for earlier, later in pairwise(parts):
        shared = earlier[-1] + lengths[1] - later[0]
        assert shared == {"inputs": 0, False: -lengths[0]}.get(overlap, lengths[1] - 1)
    assert (parts[0][0], parts[2][-1]) == (lengths[0], steps - lengths[1])


def test_dates_name_the_first_steps_forecast_and_the_end():
    parts = origins(400, (6, 4), (), "inputs", ["2020-01-06", "2020-01-09 12:00", "2020-01-11"])
    assert parts == [range(6, 117), range(120, 201), range(204, 237)]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"split_dates": ["2020-01-05", "2020-01-03"]}, "must rise"),
        ({"split_dates": [2021, 2022]}, "within the data .2020-01-01"),
        ({"split_dates": ["2020-01-05"]}, "starts of validation and test"),
        ({"split_dates": ["soon", "later"]}, "takes dates"),
        ({"history_start": ""}, "takes dates"),
        ({"output_len": 40}, "test period has no window"),
        ({"input_len": 100}, "training period has no window"),
    ],
)
def test_an_impossible_split_is_refused(changes, message):
    with pytest.raises(UserError, match=message):
        Task(tiny_config({f"DATASET.PARAM.{key}": value for key, value in changes.items()}), tiny_panel())


@pytest.mark.parametrize("each", [True, False])
@pytest.mark.parametrize(("ratio", "stop"), [(None, 96), (0.5, 80), (0.9, 96)])
def test_scaling_is_fitted_on_the_training_period_alone(each, ratio, stop):
    values = tiny_values().astype(np.float64)
    values[5, 1] = np.nan
    config = tiny_config({"SCALER.PARAM.norm_each_channel": each, "SCALER.PARAM.train_ratio": ratio})
    scaling = Task(config, tiny_panel(values)).scaling
    np.testing.assert_allclose(scaling.mean, np.nanmean(values[:stop], 0 if each else None))
    np.testing.assert_allclose(scaling.std, np.nanstd(values[:stop], 0 if each else None))


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 60)), min_size=1, max_size=5), st.integers(1, 7))
def test_the_index_numbers_the_windows_as_a_list_would(bounds, stride):
    every = range(10, 50, stride)
    listed = [(site, at) for site, (first, stop) in enumerate(bounds) for at in every if first <= at < stop]
    index = WindowIndex(every, np.array(bounds))
    assert list(zip(*index.locate(np.arange(len(index))), strict=True)) == listed


@given(st.integers(1, 90), st.integers(1, 9), st.integers(1, 4), st.booleans())
def test_ranks_share_out_the_batches_of_one_process(windows, size, ranks, shuffle):
    whole = list(EpochSampler(windows, size * ranks, None, shuffle, 1, 0, 1))
    shares = zip(*(EpochSampler(windows, size, None, shuffle, 1, rank, ranks) for rank in range(ranks)), strict=True)
    joined = [sorted(number for share in step for number in share if number != PADDING) for step in shares]
    assert joined == [sorted(batch) for batch in whole]
    assert sorted(number for batch in whole for number in batch) == list(range(windows))


def test_a_sample_of_a_vast_set_does_not_list_it():
    batches = list(EpochSampler(10**15, 8, 3, True, 1, 0, 1))
    assert len({number for batch in batches for number in batch}) == 24


def test_a_later_start_of_history_is_scored_in_the_same_units():
    whole, later = (Task(tiny_config({"DATASET.PARAM.history_start": x}), tiny_panel()) for x in (None, "2020-01-03"))
    assert later.index("train").origins.start == whole.index("train").origins.start + 48
    np.testing.assert_array_equal(whole.scaling.std, later.scaling.std)
    np.testing.assert_array_equal(whole.thresholds, later.thresholds)
