"""A runner's hooks, a dataset class and a scaler class, of either BasicTS, are called or refused by name."""

import re
from pathlib import Path

import basicts.scaler
import numpy as np
import pytest
import torch
from basicts.data import BasicTSForecastingDataset
from basicts.runners import BasicTSRunner
from helpers import (
    STEPS_PER_EPOCH,
    Line,
    assert_same_run,
    evaluate,
    scores,
    tiny_config,
    tiny_files,
    tiny_values,
    train,
    using,
)

from sensorcast.config import load_config
from sensorcast.data import TimeSeriesForecastingDataset
from sensorcast.errors import UserError
from sensorcast.legacy import scalers
from sensorcast.runners import SimpleTimeSeriesForecastingRunner, hooks, launch
from sensorcast.runs import Run
from sensorcast.scaler import MinMaxScaler

MANUAL = (Path(__file__).parents[2] / "docs" / "basicts-parts.md").read_text(encoding="utf-8")


def documented(label):
    """The hooks in the manual's rows that end in `label`."""
    rows = [line for line in MANUAL.splitlines() if line.endswith(f"| {label} |")]
    return {name for row in rows for name in re.findall(r"`(\w+)`", row.split("|")[1])}


EVERYWHERE = documented("training and scoring")
CALLED = EVERYWHERE | documented("training")


def spying(names, calls):
    """A runner that overrides each of `names`, and adds it to `calls` when it is called."""

    def spy(name):
        def hook(self, *args, **options):
            calls.add(name)
            return getattr(SimpleTimeSeriesForecastingRunner, name)(self, *args, **options)

        return hook

    return type("Spy", (SimpleTimeSeriesForecastingRunner,), {name: spy(name) for name in names})


@pytest.mark.parametrize("left_out", [hooks.NEWER_STEP, hooks.OLDER_FORECASTING + hooks.OLDER_TRAINING])
def test_every_documented_hook_is_called(left_out, tmp_path):
    names = CALLED - set(left_out)
    calls = set()
    changes = {"RUNNER": spying(names, calls), "MODEL.SETUP_GRAPH": True, "TEST.INTERVAL": 1, "TRAIN.CL.CL_EPOCHS": 1}
    run = train(tmp_path / "run", changes)
    assert calls == names
    calls.clear()
    evaluate(run, tmp_path / "scored", changes)
    assert calls >= EVERYWHERE & names


@pytest.mark.parametrize("name", sorted(documented("refused") | set(hooks.REFUSED)))
def test_every_other_hook_is_refused_by_name(name, tmp_path):
    assert name in documented("refused")
    with pytest.raises(UserError, match=f"Spy.{name} cannot be honoured"):
        train(tmp_path / "run", {"RUNNER": spying([name], set())})
    assert not (tmp_path / "run").exists()


def test_no_method_of_basicts_is_left_undecided():
    methods = {name for name, member in vars(BasicTSRunner).items() if callable(member) and name != "__init__"}
    assert methods - CALLED - documented("refused") - documented("when used") == set()


@pytest.mark.parametrize("changes", [{}, {"SCALER.PARAM.rescale": False}, {"TRAIN.CL.CL_EPOCHS": 1}])
def test_the_old_hooks_by_themselves_change_nothing(changes, tmp_path):
    values = tiny_values()
    values[20:23, 1] = np.nan
    changes |= using(Line)
    hooked = train(tmp_path / "hooked", changes | {"RUNNER": spying(["forward"], set())}, values)
    assert_same_run(train(tmp_path / "plain", changes, values), hooked, 1e-4)


class Silencing(BasicTSRunner):
    """As written for BasicTS 1.1."""

    def __init__(self, cfg):
        super().__init__(cfg)
        self.factor = 0

    def _forward(self, model, data, step, epoch=None):
        result = super()._forward(model, data, step, epoch)
        return result | {"prediction": result["prediction"] * self.factor}


def test_a_runner_of_basicts_1_1_shapes_the_scores(tmp_path):
    run = train(tmp_path, {"RUNNER": Silencing, "EVAL.SAVE_RESULTS": True})
    prediction = np.load(run / "test_results" / "prediction.npy")
    np.testing.assert_allclose(prediction, np.broadcast_to(Run.open(run).scaling.mean, prediction.shape), rtol=1e-6)


def test_hooks_in_the_old_signatures_are_called(tmp_path):
    calls = []

    class Old(SimpleTimeSeriesForecastingRunner):
        def on_epoch_end(self, epoch):
            super().on_epoch_end(epoch)
            calls.append(epoch)

        def on_test_end(self):
            calls.append("tested")

        def train_iters(self, epoch, iter_index, data):
            calls.append(iter_index)
            result = self.forward(data, epoch, iter_index, train=True)
            self.backward((result["prediction"] - result["target"]).abs().mean())

    run = train(tmp_path, {"RUNNER": Old, "TRAIN.NUM_EPOCHS": 1})
    assert calls == [*range(STEPS_PER_EPOCH), 1, "tested"]
    assert Run.open(run).read("training.json")["epochs"][0]["train_loss"] > 0


class Halving(basicts.scaler.ZScoreScaler):
    def __init__(self, norm_each_channel, rescale, factor):
        super().__init__(norm_each_channel, rescale)
        self.factor = factor

    def fit(self, data):
        super().fit(data)
        self.stats["std"] *= self.factor


class OldHalving(scalers.ZScoreScaler):
    def __init__(self, dataset_name, train_ratio, norm_each_channel, rescale, factor):
        super().__init__(dataset_name, train_ratio, norm_each_channel, rescale)
        self.std *= factor


class Logarithm(basicts.scaler.ZScoreScaler):
    def transform(self, input_data, mask=None):
        return input_data.log1p()

    def inverse_transform(self, input_data, mask=None):
        return input_data.expm1()


def scaling(changes):
    return launch.make_job(load_config(changes), "cpu").scaling


@pytest.fixture
def config(tmp_path):
    return load_config(tiny_files(tmp_path))


@pytest.mark.parametrize("kind", [MinMaxScaler, basicts.scaler.MinMaxScaler, scalers.MinMaxScaler])
@pytest.mark.parametrize("axis", [0, None])
def test_min_max_scaling_spans_the_training_period(kind, axis, config):
    found = scaling(config | {"SCALER.TYPE": kind, "SCALER.PARAM.norm_each_channel": axis == 0})
    training = tiny_values()[:96]
    np.testing.assert_allclose(found.mean, np.broadcast_to(training.min(axis), 3))
    np.testing.assert_allclose(found.std, np.broadcast_to(np.ptp(training, axis), 3), rtol=1e-6)


@pytest.mark.parametrize("kind", [Halving, OldHalving])
def test_a_scaler_of_ones_own_is_fitted_on_the_training_period(kind, config):
    found = scaling({**config, "SCALER.TYPE": kind, "SCALER.PARAM.factor": 2})
    np.testing.assert_allclose([found.mean, found.std], [scaling(config).mean, 2 * scaling(config).std], rtol=1e-5)
    with pytest.raises(UserError, match="Halving needs factor"):
        scaling(config | {"SCALER.TYPE": kind})


def test_a_scaler_that_is_not_linear_is_refused(config):
    with pytest.raises(UserError, match=r"Logarithm\.transform cannot be honoured"):
        scaling(config | {"SCALER.TYPE": Logarithm})


class Doubled(TimeSeriesForecastingDataset):
    """As in BasicTS 0.5, with its import line changed."""

    def __getitem__(self, index):
        return {name: window * np.float32([2, 1, 1]) for name, window in super().__getitem__(index).items()}


class NewerDoubled(BasicTSForecastingDataset):
    def __getitem__(self, index):
        return {name: 2 * window for name, window in super().__getitem__(index).items()}


class Noisy(Doubled):
    def __getitem__(self, index):
        item = super().__getitem__(index)
        return item | {"inputs": item["inputs"] + np.random.rand()}


class Labelled(Doubled):
    def __getitem__(self, index):
        return super().__getitem__(index) | {"label": index}


@pytest.mark.parametrize("kind", [Doubled, NewerDoubled])
def test_a_dataset_class_gives_the_windows_that_are_scored(kind, config, tmp_path):
    for split, values in zip(("train", "val", "test"), np.split(tiny_values(), [96, 128]), strict=True):
        np.save(tmp_path / f"{split}_data.npy", values)
    own = {"DATASET.PARAM.data_file_path": str(tmp_path)} if kind is NewerDoubled else {}
    changes = {"DATASET.TYPE": kind, "DATASET.PARAM.overlap": False, "EVAL.SAVE_RESULTS": True} | own
    run = launch.train(load_config(config, changes), tmp_path / "run", "cpu")
    wanted = 2 * torch.tensor(tiny_values()[128 + 6 :]).unfold(0, 4, 1).mT
    np.testing.assert_allclose(np.load(run / "test_results" / "targets.npy"), wanted, rtol=1e-6)
    assert scores(run)["overall/MAE"] > 0


@pytest.mark.parametrize(("kind", "message"), [(Noisy, "moved on by a step"), (Labelled, "gives label")])
def test_a_dataset_class_that_is_not_one_record_is_refused(kind, message, config):
    with pytest.raises(UserError, match=f"{kind.__name__}.__getitem__.*{message}"):
        launch.make_job(config | {"DATASET.TYPE": kind}, "cpu")


def test_only_a_class_of_ones_own_may_have_keys_of_its_own():
    with pytest.raises(UserError, match=r"Unknown config key 'TRAIN\.CUSTOM\.LIFT'"):
        tiny_config({"TRAIN.CUSTOM.LIFT": 1})
