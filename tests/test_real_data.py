"""Figures on real data that take seconds. The longer runs are in `docs/results.md`."""

import numpy as np
import pytest
from helpers import read

import sensorcast
from sensorcast.config import load_config
from sensorcast.data.task import Task
from sensorcast.models.choosing import with_model
from sensorcast.reading.stations import read_stations
from sensorcast.runners import launch


@pytest.fixture(scope="module")
def dutch(real_data):
    return read_stations(real_data / "Weather5K-NL")


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("seasonal", [2.17, 2.37, 72.8, 2.13, 5.56]),
        ("climatology", [2.73, 2.81, 73.5, 1.93, 8.97]),
        ("ridge", [1.59, 1.61, 52.9, 1.50, 2.70]),
    ],
)
def test_references_match_an_independent_implementation(dutch, model, expected, tmp_path):
    sizes = {"TEST.STRIDE": 5, "TEST.DATA.BATCH_SIZE": 512, "EVAL.SPLITS": ["test"], "DATASET.PARAM.output_len": 24}
    base = load_config("TSSM/Weather5K-NL", sizes)
    run = launch.train(with_model(base, model, Task(base, dutch).shape), tmp_path, "cpu", dutch)
    found = [scores["MAE"] for scores in read(run, "test_metrics.json")["variables"].values()]
    np.testing.assert_allclose(found, expected, rtol=0.02)


def test_default_fit_beats_the_seasonal_repeat_on_etth1(real_data):
    scores = sensorcast.fit(real_data / "ETTh1" / "ETTh1.csv", 24).scores.mean()
    assert scores["STID+"] < 0.9 * scores["seasonal repeat"]


def test_a_short_fit_beats_the_seasonal_repeat_on_isd_lite(real_data):
    brief = {"TRAIN.NUM_EPOCHS": 1, "VAL.STRIDE": 97, "TEST.STRIDE": 13}
    forecaster = sensorcast.fit(real_data / "ISD-Lite", 24, settings=brief)
    assert (forecaster.scores["TSSM+"] < forecaster.scores["seasonal repeat"]).all()
    assert forecaster.run.config["DATASET.PARAM.split_dates"][0].startswith("2019-10")
    forecast = forecaster.predict(real_data / "ISD-Lite")
    assert forecast["series"].nunique() == 6  # Leadville's record ends in 2017
