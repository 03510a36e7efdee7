"""Configs of BasicTS 0.5 run as they are, with their own model, loss and runner."""

import subprocess
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import read, watching
from old_style import READINGS, write_folder

import sensorcast
from sensorcast.config import load_config
from sensorcast.errors import UserError
from sensorcast.runners import launch
from sensorcast.runs import Run


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("SENSORCAST_DATA", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)
    return write_folder(tmp_path / "tree" / "Net", monkeypatch)


def saved(run):
    return np.load(run / "test_results" / "prediction.npy")


def test_it_trains_and_its_runner_shapes_the_scores_and_the_forecast(config):
    run = launch.train(load_config(config, {"EVAL.SAVE_RESULTS": True}), Path("run"), "cpu")
    lifted = launch.evaluate(
        load_config(config, {"EVAL.SAVE_RESULTS": True, "TRAIN.CUSTOM.LIFT": 7.0}), run, Path("lifted")
    )
    np.testing.assert_allclose(saved(lifted), saved(run) + 7, atol=1e-3)

    origin = np.load(run / "test_results" / "origin_time.npy")[-1]
    times = pd.date_range(end=origin, periods=7, freq="5min")[:-1]
    recent = pd.DataFrame(READINGS[-10:-4, :, 0], times, Run.open(run).series)
    forecast = sensorcast.load(run, config).predict(recent).forecast
    np.testing.assert_allclose(forecast, saved(run)[-1].T.ravel(), atol=1e-3)
    with pytest.raises(UserError, match="through `postprocessing` of your own runner"):
        sensorcast.load(run, f"{config.parent / 'arch' / 'net.py'}:Net")


def test_the_old_names_hold_only_inside_the_old_code(config):
    load_config(config)
    (config.parent / "new.py").write_text(
        "from basicts.scaler import ZScoreScaler\nCFG = {'SCALER.TYPE': ZScoreScaler}"
    )
    rest = {key: load_config(config)[key] for key in ("DATASET.NAME", "MODEL.ARCH")}
    newer = load_config(config.parent / "new.py", rest | {"DATASET.PARAM": {"input_len": 1, "output_len": 1}})
    assert newer.SCALER.TYPE.__module__ == "basicts.scaler.z_score_scaler"
    with pytest.raises(ImportError):
        from basicts.data import TimeSeriesForecastingDataset  # noqa: F401


def test_a_config_may_lie_below_its_model(config):
    below = config.parent / "configs" / "PEMS08.py"
    below.parent.mkdir()
    below.write_text(config.read_text().replace("from .", "from .."))
    assert launch.make_job(load_config(below), "cpu").identity == launch.make_job(load_config(config), "cpu").identity


def test_each_release_keeps_its_own_split(config):
    def origins():
        task = launch.make_job(load_config(config), "cpu").task
        return [task.index(part).origins for part in ("train", "val", "test")]

    assert origins() == [range(6, 96), range(105, 128), range(137, 160)]  # 99, 32 and 32 steps, sharing none
    marker = config.parents[1] / "basicts" / "runners" / "base_runner.py"
    marker.parent.mkdir(parents=True)
    marker.touch()
    assert origins() == [range(6, 98), range(98, 130), range(130, 160)]


@pytest.mark.parametrize("runner", ["its own", "ours"])
def test_further_channels_arrive_unscaled_and_never_from_the_future(runner, config):
    changes = {"MODEL.FORWARD_FEATURES": [0, 4], "TRAIN.DATA.SHUFFLE": False, "TRAIN.STEPS_PER_EPOCH": 1}
    changes |= {"RUNNER": "sensorcast.runners:SimpleTimeSeriesForecastingRunner"} if runner == "ours" else {}
    seen = []
    changes["TRAIN.CALLBACKS"] = [watching(on_step_end=lambda runner: seen.extend(runner.model.seen))]
    run = launch.train(load_config(config, changes), Path("run"), "cpu")
    history, future = seen
    assert torch.equal(history[5, :, :, 1], torch.tensor(READINGS[5:11, :, 2]))
    assert future[..., 0].any() and not future[..., 1].any()
    assert read(run, "scores.json")["test"]["protocol"] == launch.make_job(load_config(config), "cpu").protocol("test")
    with pytest.raises(UserError, match=r"channel 5.* 4 \(speed\)"):
        launch.make_job(load_config(config, {"MODEL.FORWARD_FEATURES": [0, 5]}), "cpu")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("CFG.TRAIN.NUM_EPOCH = 2", "Did you mean TRAIN.NUM_EPOCHS"),
        ("CFG.DATASET.PARAM.overlaps = True", "Did you mean DATASET.PARAM.overlap"),
        ("CFG.MODEL.TARGET_TIME_SERIES = [0]", "cannot honour MODEL.TARGET_TIME_SERIES"),
        ("from basicts.runners import BaseIterationRunner", "no stand-in for basicts.runners.BaseIterationRunner"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(line, message, config):
    config.write_text(f"{config.read_text()}\n{line}\n")
    with pytest.raises(UserError, match=message):
        load_config(config)


def test_a_pickled_config_brings_its_classes_to_another_process(config):
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).TRAIN.LOSS.__globals__['masked_mae'].__module__)"
    sent = cloudpickle.dumps(load_config(config, {"RUNNER": "basicts.runners:BasicTSRunner"}))
    answer = subprocess.run([sys.executable, "-c", code], input=sent, capture_output=True, check=True)
    assert answer.stdout.strip() == b"sensorcast.metrics.masked"
