"""Scores, saved forecasts, and losses and metrics of a user's own."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
import torch
from basicts.metrics import masked_huber, masked_mape
from helpers import Line, Spreading, assert_same_run, curve, evaluate, scores, tiny_values, train, using
from torch import nn

from sensorcast.errors import UserError


def release_mse(prediction, target, null_val=np.nan):
    assert prediction.ndim == 4
    mask = ~target.isnan() if np.isnan(null_val) else target != null_val
    return ((prediction - target) ** 2 * mask / mask.float().mean()).nan_to_num().mean()


def older_mse(preds, labels, null_val=np.nan):
    return release_mse(preds, labels, null_val)


def basicts_mse(prediction, targets, targets_mask=None, power=2):
    return ((prediction - targets) ** power * targets_mask).sum() / targets_mask.sum()


class ModuleMSE(nn.Module):
    def forward(self, y_hat, y, targets_mask):
        return basicts_mse(y_hat, y, targets_mask)


@dataclass
class Powered:
    power: int

    def __call__(self, prediction, y):
        return ((prediction - y) ** self.power).mean()


STYLES = {
    "release": release_mse,
    "older release": older_mse,
    "BasicTS 1.1": basicts_mse,
    "partial": partial(basicts_mse, power=2),
    "module": ModuleMSE(),
    "dataclass": Powered(2),
    "torch instance": nn.MSELoss(),
    "torch class by name": "torch.nn:MSELoss",
    "torch function": nn.functional.mse_loss,
}


def with_a_long_gap():
    values = tiny_values()
    values[20:65] = values[140:146] = np.nan  # whole windows, and the second batch, have no target
    return values


@pytest.mark.parametrize("null", [0.0, None])
@pytest.mark.parametrize("function", STYLES.values(), ids=STYLES)
def test_every_style_of_loss_and_metric_matches_the_built_in_one(function, null, tmp_path):
    def run(name, mse):
        changes = {"TRAIN.LOSS": mse, "METRICS.FUNCS.MSE": mse, "METRICS.NULL_VAL": null, "TRAIN.NUM_EPOCHS": 1}
        order = {"TRAIN.DATA": {"SHUFFLE": False, "BATCH_SIZE": 20}, "VAL.STRIDE": 4, "TEST.STRIDE": 3}
        return train(tmp_path / name, using(Line) | changes | order, with_a_long_gap())

    own, built_in = run("own", function), run("built-in", "MSE")
    assert_same_run(own, built_in, 1e-5)
    assert curve(own, "val_loss") == pytest.approx(curve(built_in, "val_loss"), rel=1e-5)


def test_a_loss_without_a_mask_sees_whole_windows_where_nothing_is_missing(tmp_path):
    def last_step(prediction, targets):
        return (prediction - targets)[:, -1, :].abs().mean()

    run = train(tmp_path, using(Line) | {"TRAIN.LOSS": last_step, "METRICS.NULL_VAL": None, "TRAIN.NUM_EPOCHS": 1})
    assert curve(run, "val_loss") == pytest.approx([scores(run, "val")["horizon_4/MAE"]])


def penalised(prediction, targets, targets_mask, penalty):
    return basicts_mse(prediction, targets, targets_mask) + penalty


class Penalising(Line):
    def forward(self, inputs):
        return {"prediction": super().forward(inputs), "penalty": torch.tensor(1e6)}


def test_a_loss_may_read_the_models_other_outputs(tmp_path):
    assert min(curve(train(tmp_path, using(Penalising) | {"TRAIN.LOSS": penalised}), "train_loss")) > 1e6


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"TRAIN.LOSS": penalised}, "penalised takes `penalty`"),
        ({"METRICS.FUNCS.X": penalised}, "metric X takes `penalty`"),
        ({"TRAIN.LOSS": nn.L1Loss(reduction="none")}, "must return one number"),
    ],
)
def test_a_function_that_cannot_be_served_is_refused(changes, message, tmp_path):
    with pytest.raises(UserError, match=message):
        train(tmp_path, changes)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return train(tmp_path_factory.mktemp("trained"))


def test_batch_size_does_not_change_a_score(trained, tmp_path):
    def largest(prediction, targets):
        return float((prediction - targets).abs().max())

    changes = {"METRICS.FUNCS.own": largest, "METRICS.FUNCS.huber": masked_huber, "METRICS.FUNCS.theirs": masked_mape}
    one, *others = (
        scores(evaluate(trained, tmp_path / str(size), changes | {"TEST.DATA.BATCH_SIZE": size})) for size in (1, 7, 64)
    )
    assert others == [pytest.approx(one, rel=1e-6)] * 2
    assert one["overall/theirs"] == one["overall/MAPE"] < 1


@pytest.mark.parametrize("rescale", [True, False])
def test_saved_forecasts_give_the_scores_back(rescale, trained, tmp_path):
    changes = {"EVAL.SAVE_RESULTS": True, "TEST.DATA.BATCH_SIZE": 8, "SCALER.PARAM.rescale": rescale}
    found, values = scores(evaluate(trained, tmp_path, changes)), tiny_values()
    saved = {path.stem: np.load(path) for path in (tmp_path / "test_results").iterdir()}
    raw = np.stack([values[origin : origin + 4] for origin in range(129, 157)])  # the last batch is short
    mean, std = (0, 1) if rescale else (values[:96].mean(0), values[:96].std(0))
    np.testing.assert_allclose(saved["targets"] * std + mean, raw, atol=1e-3)
    np.testing.assert_array_equal(saved["targets_mask"], raw != 0)
    for row, lead in (("overall", slice(None)), ("horizon_1", 0), ("horizon_4", 3)):
        errors, truth = np.abs(saved["prediction"] - saved["targets"])[:, lead], raw[:, lead]
        scored, physical = errors[truth != 0], (errors * std)[truth != 0]
        expected = scored.mean(), np.sqrt((scored**2).mean()), (physical / truth[truth != 0]).mean()
        names = ("MAE", "RMSE", "MAPE", "WAPE")
        assert [found[f"{row}/{name}"] for name in names] == pytest.approx(
            [*expected, physical.sum() / truth.sum()], 1e-5
        )
    assert not list(trained.glob("*_results"))


def test_test_scores_take_in_nothing_else(trained, tmp_path):
    run = train(tmp_path / "run", {"TEST.INTERVAL": 1})
    assert scores(run) == scores(trained) == scores(evaluate(run, tmp_path / "scored")) != scores(run, "val")


class Peeking(Line):
    def forward(self, inputs, targets, targets_mask, raw_targets=None):
        assert self.training or not (targets.any() or targets_mask.any() or raw_targets is not None)
        return targets + 0 * super().forward(inputs)


def test_a_model_is_never_scored_with_the_targets_in_hand(tmp_path):
    run = train(tmp_path, using(Peeking))
    assert curve(run, "train_loss")[0] < 1e-4 and scores(run)["overall/MAE"] > 10


class Noisy(Spreading):
    def forward(self, inputs):
        return super().forward(inputs + torch.randn_like(inputs))


def test_a_model_that_draws_at_random_scores_the_same_again(tmp_path):
    first = scores(train(tmp_path / "run", using(Noisy)))
    assert first == scores(train(tmp_path / "run", using(Noisy)))
    assert first == scores(evaluate(tmp_path / "run", tmp_path / "scored", using(Noisy)))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize(("training", "message"), [(True, "loss became NaN"), (False, "NaN or infinity on the valid")])
def test_a_diverged_model_is_an_error_and_is_not_saved(bad, training, message, tmp_path):
    class Diverged(Line):
        def forward(self, inputs):
            forecast = super().forward(inputs).clone()
            forecast[0, 0, 0] += bad if self.training == training else 0
            return forecast

    with pytest.raises(UserError, match=message):
        train(tmp_path, using(Diverged))
    assert not [*tmp_path.glob("*.pt"), *tmp_path.glob("*_metrics.json")]


def test_nan_weights_get_no_score_and_no_saved_forecasts(trained, tmp_path):
    content = torch.load(trained / "STID_best_val_MAE.pt")
    content["model_state_dict"]["node_emb"][1] = np.nan
    torch.save(content, tmp_path / "nan.pt")
    with pytest.raises(UserError, match="NaN or infinity on the test"):
        evaluate(tmp_path / "nan.pt", tmp_path / "out", {"EVAL.SAVE_RESULTS": True})
    assert not list((tmp_path / "out").glob("*test_*"))
