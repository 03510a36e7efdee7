"""Agreement with a checkpoint that the STID release trained on PEMS08, and with BasicTS's own launcher."""

import json
import shutil

import numpy as np
import pytest
import small_sets
import torch
from basicts import BasicTSLauncher
from basicts.configs import BasicTSForecastingConfig, BasicTSModelConfig
from basicts.runners.callback import BasicTSCallback
from helpers import WIDTHS, command, read, tiny_values
from servers import refusing_address
from torch.utils.data import DataLoader

from sensorcast.baselines.STID.arch import STID
from sensorcast.config import load_config
from sensorcast.datasets.catalogue import raw_dir
from sensorcast.runners import SimpleTimeSeriesForecastingRunner, launch
from sensorcast.runners.scoring import Scorer
from sensorcast.runs import load_checkpoint


@pytest.fixture(scope="module")
def reference(real_data, tmp_path_factory):
    """The stem of the release's files, with PEMS08 in a data folder of its own."""
    with pytest.MonkeyPatch.context() as patch, refusing_address() as nowhere:
        small_sets.isolate(patch, tmp_path_factory.mktemp("data"), nowhere)
        shutil.copytree(real_data / "PEMS08", raw_dir("PEMS08"), copy_function=shutil.copyfile)
        yield real_data.parent / "reference" / "STID_PEMS08_released"


def recorded(reference):
    return json.loads(reference.with_suffix(".json").read_text())


def test_evaluate_gives_the_release_scores_at_every_horizon(reference, tmp_path):
    command("evaluate", "-cfg", "STID/PEMS08", "-ckpt", reference.with_suffix(".pt"), "-d", "cpu", "--out", tmp_path)
    expected, found, facts = recorded(reference), read(tmp_path, "test_metrics.json"), read(tmp_path, "run.json")
    assert found.keys() == expected["test_metrics"].keys()
    for horizon, values in expected["test_metrics"].items():
        assert found[horizon] == pytest.approx(values, rel=2e-5)  # well inside 0.001 MAE
    assert read(tmp_path, "scores.json")["test"]["windows"] == expected["windows"]["test"]
    assert facts["parameters"] == expected["parameters"]
    assert {name: values[0] for name, values in facts["scaling"].items()} == pytest.approx(expected["scaler"])


@pytest.mark.parametrize("kernel", ["twin", "folded"])
def test_forecasts_are_the_release_ones(reference, kernel):
    job = launch.make_job(load_config("STID/PEMS08", {"MODEL.PARAM.kernel": kernel}), "cpu")
    job.model.load_state_dict(load_checkpoint(reference.with_suffix(".pt"))["model_state_dict"])
    expected = np.load(f"{reference}_predictions.npz")
    outcome = Scorer(job).outcome(job.task.index("test"), expected["test_window"])
    np.testing.assert_allclose(outcome.prediction, expected["prediction"], rtol=0, atol=0.01)


@pytest.mark.parametrize("kernel", ["twin", "folded"])
def test_five_training_steps_are_the_release_ones(reference, kernel, tmp_path):
    losses, norms = [], []

    class FiveSteps(BasicTSCallback):
        def on_train_start(self, runner):
            loader, batches = runner.train_data_loader, [range(step, 167 * 64, 167) for step in range(5)]
            runner.train_data_loader = DataLoader(loader.dataset, batch_sampler=batches, collate_fn=loader.collate_fn)

        def on_backward(self, runner, loss):
            losses.append(loss.item())

        def on_optimizer_step(self, runner):  # a config's own callbacks come before the clipping
            norms.append(torch.cat([p.grad.flatten() for p in runner.parameters]).norm().item())

    changes = {"MODEL.PARAM.dropout": 0.0, "MODEL.PARAM.kernel": kernel, "TRAIN.PRECISION": "float32"}
    changes |= {"TRAIN.FINETUNE_FROM": reference.with_suffix(".pt"), "TRAIN.CALLBACKS": [FiveSteps()]}
    changes |= {"TRAIN.NUM_EPOCHS": 1, "VAL.STRIDE": 2000, "TEST.STRIDE": 2000}
    launch.train(load_config("STID/PEMS08", changes), tmp_path, "cpu")
    assert losses == pytest.approx(recorded(reference)["five_steps"]["loss"], rel=1e-3)
    assert norms == pytest.approx(recorded(reference)["five_steps"]["grad_norm_before_clip"], rel=1e-3)


def test_stid_learns_under_the_stock_launcher(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("setproctitle.setproctitle", lambda title: None)
    with refusing_address() as nowhere:
        small_sets.isolate(monkeypatch, tmp_path / "datasets", nowhere)
        small_sets.shrink(monkeypatch, "PEMS08", steps=240)
        small_sets.put("PEMS08", "PEMS08.npz", small_sets.npz(tiny_values(240)[..., None]))
        command("prepare", "PEMS08", "--basicts")
    losses = []

    class Watch(BasicTSCallback):
        def on_validate_end(self, runner, **_):
            assert not isinstance(runner, SimpleTimeSeriesForecastingRunner)
            losses.append(runner.meter_pool.get_value("val/MAE"))

    settings = BasicTSModelConfig(num_nodes=3, input_len=12, output_len=12, **WIDTHS)
    lengths = {"input_len": 12, "output_len": 12, "use_timestamps": True}
    training = {"num_epochs": 3, "lr": 0.02, "batch_size": 32, "callbacks": [Watch()], "gpus": None}
    config = BasicTSForecastingConfig(model=STID, model_config=settings, dataset_name="PEMS08", **lengths, **training)
    BasicTSLauncher.launch_training(config)
    (run,) = tmp_path.glob("checkpoints/STID/*/*")
    assert losses[-1] < 0.9 * losses[0] and read(run, "test_metrics.json")["overall"]["MAE"] > 0
