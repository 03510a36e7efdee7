"""The baselines of BasicTS 0.5.8 on the real PEMS08. These need SENSORCAST_BASICTS_CHECKOUT and the real data."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import their_runner
import torch
from helpers import last_weights, read, scores, watching

from sensorcast.config import load_config
from sensorcast.runners import launch

MODELS = ("GWNet", "STAEformer", "DCRNN", "AGCRN", "MTGNN", "STGCN", "STNorm", "D2STGNN", "HimNet", "DGCRN", "DeepAR")
SHORT = {"TRAIN.NUM_EPOCHS": 1, "VAL.STRIDE": 2000, "TEST.STRIDE": 2000, "TEST.INTERVAL": None}


@pytest.fixture
def checkout(real_data, tmp_path, monkeypatch):
    if not (folder := os.environ.get("SENSORCAST_BASICTS_CHECKOUT")):
        pytest.skip("SENSORCAST_BASICTS_CHECKOUT is not set")
    for side in ("ours", "datasets"):
        raw = tmp_path / side / "raw_data" / "PEMS08"
        raw.mkdir(parents=True)
        for path in (real_data / "PEMS08").iterdir():
            shutil.copyfile(path, raw / path.name)
    monkeypatch.setenv("SENSORCAST_DATA", str(tmp_path / "ours"))
    return Path(folder).resolve()


@pytest.mark.parametrize("model", MODELS)
def test_a_config_trains_and_scores_unchanged(model, checkout, tmp_path):
    changes = SHORT | {"TRAIN.STEPS_PER_EPOCH": 2, "TRAIN.DATA.BATCH_SIZE": 2}
    config = load_config(checkout / "baselines" / model / "PEMS08.py", changes)
    assert 0 < scores(launch.train(config, tmp_path / "run", "cpu"))["overall/MAE"] < 500


@pytest.mark.parametrize("model", ["GWNet", "MTGNN"])
def test_steps_and_scores_match_those_under_their_own_runner(model, checkout, tmp_path):
    subprocess.run([sys.executable, "-B", their_runner.__file__, checkout, model], cwd=tmp_path, check=True)
    theirs = read(tmp_path, "theirs.json")
    path = checkout / "baselines" / model / "PEMS08.py"

    losses = []
    callback = watching(
        on_step_start=lambda runner: their_runner.reseed(runner.global_steps - 1),
        on_step_end=lambda runner: losses.append((runner.loss_sums[0] / runner.loss_sums[1]).item()),
    )
    changes = {
        "TRAIN.STEPS_PER_EPOCH": their_runner.STEPS,
        "TRAIN.DATA": {"BATCH_SIZE": their_runner.BATCH_SIZE, "SHUFFLE": False},
        "TRAIN.FINETUNE_FROM": tmp_path / "start.pt",
        "TRAIN.CALLBACKS": [callback],
    }
    run = launch.train(load_config(path, SHORT | changes), tmp_path / "run", "cpu")
    start, end, ours = (*(torch.load(tmp_path / name) for name in ("start.pt", "end.pt")), last_weights(run))
    apart, moved = (sum((end[name] - other[name]).abs().sum() for name in end) for other in (ours, start))
    assert losses == pytest.approx(theirs["losses"], abs=1e-3)
    assert apart < 0.01 * moved

    config = load_config(path, {"TEST.STRIDE": their_runner.STRIDE})
    assert len(launch.make_job(config, "cpu").task.index("test")) == theirs["windows"]
    found = scores(launch.evaluate(config, tmp_path / "end.pt", tmp_path / "scored", "cpu"))
    wanted = {f"{row}/{name}": value for row, values in theirs["scores"].items() for name, value in values.items()}
    assert found == pytest.approx(wanted, abs=1e-3)
