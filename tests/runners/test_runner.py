"""The training loop, and BasicTS's callbacks and logs inside it."""

import logging

import numpy as np
import pytest
import torch
from basicts.runners.callback import (
    AddAuxiliaryLoss,
    CurriculumLearning,
    EarlyStopping,
    GradAccumulation,
    GradientClipping,
    NoBP,
    SelectiveLearning,
)
from helpers import (
    STEPS_PER_EPOCH,
    Line,
    best_weights,
    curve,
    evaluate,
    last_weights,
    read,
    scores,
    tiny_values,
    train,
    using,
    watching,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from sensorcast.errors import UserError
from sensorcast.runners.cuda_graphs import DeviceRates
from sensorcast.runs import Run

ONE_STEP = {"TRAIN.NUM_EPOCHS": 1, "TRAIN.DATA.BATCH_SIZE": 1000}
PLAIN_SGD = using(Line) | {"TRAIN.OPTIM.TYPE": "SGD", "TRAIN.DATA.SHUFFLE": False}


def recording(hook, what):
    seen = []
    return seen, watching(**{hook: lambda runner: seen.append(what(runner))})


def windows(values, origins, first, stop):
    return np.stack([values[origin + first : origin + stop] for origin in origins])


@pytest.mark.parametrize(("batch", "steps"), [(32, STEPS_PER_EPOCH), (90, 2), (1000, 1)])
def test_every_step_is_taken(batch, steps, tmp_path):
    seen, callback = recording("on_optimizer_step", lambda runner: runner.epoch)
    train(tmp_path, {"TRAIN.DATA.BATCH_SIZE": batch, "TRAIN.CALLBACKS": [callback]})
    assert seen == [1] * steps + [2] * steps


@pytest.mark.parametrize("rescale", [True, False])
@pytest.mark.parametrize("each", [True, False])
def test_the_loss_is_in_the_units_asked_for_and_zeros_are_inputs(rescale, each, tmp_path):
    changes = {"SCALER.PARAM.rescale": rescale, "SCALER.PARAM.norm_each_channel": each, "TRAIN.OPTIM.PARAM.lr": 0.0}
    run, values = train(tmp_path, using(Line) | changes), tiny_values()
    mean, std = values[:96].mean(0 if each else None), values[:96].std(0 if each else None)
    inputs, targets = (windows(values, range(6, 97), *span) for span in ((-6, 0), (0, 4)))
    forecast = Run.open(run).load_model(Line)(torch.tensor((inputs - mean) / std)).detach().numpy() * std + mean
    errors = np.abs(forecast - targets) / (1 if rescale else std)
    assert curve(run, "train_loss")[0] == pytest.approx(errors[targets != 0].mean(), rel=1e-5)


def test_training_learns_across_gaps_in_float64_data(tmp_path):
    values = tiny_values().astype(np.float64)
    values[[3, 50, 51, 110, 150], [0, 1, 1, 2, 0]] = np.nan
    errors = curve(train(tmp_path, {"TRAIN.NUM_EPOCHS": 6}, values), "val_MAE")
    assert errors[-1] < 0.8 * errors[0]


@pytest.mark.parametrize(("best", "choose"), [("min", np.argmin), ("max", np.argmax)])
def test_the_best_epoch_is_the_one_scored(best, choose, tmp_path):
    run = train(tmp_path, {"METRICS.BEST": best, "METRICS.TARGET": "RMSE", "TRAIN.NUM_EPOCHS": 3, "TRAIN.EMA": 0.5})
    errors = curve(run, "val_RMSE")
    assert read(run, "training.json")["best_epoch"] == choose(errors) + 1
    assert scores(run, "val")["overall/RMSE"] == errors[choose(errors)]


def test_the_average_of_the_weights_is_what_is_kept(tmp_path):
    seen, callback = recording("on_step_end", lambda runner: runner.model.layer.bias.detach().clone())
    start, first = recording("on_train_start", lambda runner: runner.model.layer.bias.detach().clone())
    run = train(tmp_path, using(Line) | {"TRAIN.EMA": 0.2, "TRAIN.NUM_EPOCHS": 1, "TRAIN.CALLBACKS": [first, callback]})
    (average,) = start
    for decay, bias in zip((1 / 10, 2 / 11, 0.2), seen, strict=True):
        average = decay * average + (1 - decay) * bias
    torch.testing.assert_close((best_weights(run)["layer.bias"], last_weights(run)["layer.bias"]), (average, seen[-1]))


def rates(folder, kind, settings, **more):
    seen, callback = recording("on_optimizer_step", lambda runner: runner.optimizer.param_groups[0]["lr"])
    schedule = {"TRAIN.LR_SCHEDULER": {"TYPE": kind, "PARAM": settings}}
    train(folder, using(Line) | schedule | {"TRAIN.NUM_EPOCHS": 4, "TRAIN.CALLBACKS": [callback]} | more)
    return np.array(seen)


def test_schedules_set_the_rate(tmp_path):
    stepped = rates(tmp_path / "a", "MultiStepLR", {"milestones": [1, 3], "gamma": 0.5})
    np.testing.assert_allclose(stepped, np.repeat([0.01, 0.005, 0.005, 0.0025], STEPS_PER_EPOCH))
    cycle = rates(tmp_path / "b", "WarmupCosine", {"warmup": 0.25})
    assert list(np.sign(np.diff(cycle))) == [1] * 3 + [-1] * 8 and cycle[-1] < 0.001 < 0.009 < cycle.max() <= 0.01


@pytest.mark.parametrize(("best", "last"), [("min", 0.01), ("max", 1e-4)])
def test_a_plateau_is_judged_as_the_best_epoch_is(best, last, tmp_path):
    assert rates(tmp_path, "ReduceLROnPlateau", {"patience": 0}, **{"METRICS.BEST": best})[-1] == pytest.approx(last)


def test_a_captured_step_keeps_reading_the_same_rate():
    optimizer = torch.optim.Adam([nn.Parameter(torch.ones(1))], lr=0.5)
    saved, device_rates = optimizer.state_dict(), DeviceRates(optimizer, torch.device("cpu"))
    device_rates.refresh()
    captured = optimizer.param_groups[0]["lr"]
    saved["param_groups"][0]["lr"] = torch.tensor(0.25)
    optimizer.load_state_dict(saved)
    device_rates.refresh()
    assert optimizer.param_groups[0]["lr"] is captured and captured == 0.25


@pytest.mark.parametrize("changes", [{"TRAIN.EARLY_STOPPING_PATIENCE": 2}, {"TRAIN.CALLBACKS": [EarlyStopping(2)]}])
def test_early_stopping_starts_anew_in_each_run(changes, tmp_path):
    for name in "ab":
        run = train(tmp_path / name, changes | {"TRAIN.NUM_EPOCHS": 9, "TRAIN.OPTIM.PARAM.lr": 0.0})
        assert curve(run, "epoch") == [1, 2, 3]


@pytest.mark.parametrize(
    "changes", [{"TRAIN.CLIP_GRAD_PARAM.max_norm": 0.5}, {"TRAIN.CALLBACKS": [GradientClipping(0.5, log=True)]}]
)
def test_clipping_bounds_the_step(changes, tmp_path):
    still = last_weights(train(tmp_path / "still", PLAIN_SGD | ONE_STEP | {"TRAIN.OPTIM.PARAM.lr": 0.0}))
    moved = last_weights(train(tmp_path / "moved", PLAIN_SGD | ONE_STEP | {"TRAIN.OPTIM.PARAM.lr": 1.0} | changes))
    assert torch.cat([(moved[name] - still[name]).flatten() for name in still]).norm() == pytest.approx(0.5, rel=1e-4)


@pytest.mark.parametrize(
    "changes", [{"TRAIN.CL": {"WARM_EPOCHS": 1, "CL_EPOCHS": 1}}, {"TRAIN.CALLBACKS": [CurriculumLearning(4, 1, 1)]}]
)
def test_a_curriculum_trains_one_more_step_each_epoch(changes, tmp_path):
    seen, callback = recording("on_optimizer_step", lambda runner: int(runner.model.layer.weight.grad.any(1).sum()))
    callbacks = {"TRAIN.CALLBACKS": [*changes.get("TRAIN.CALLBACKS", ()), callback], "TRAIN.NUM_EPOCHS": 4}
    train(tmp_path, using(Line) | ONE_STEP | changes | callbacks)
    assert seen == [4, 1, 2, 3]


def test_accumulated_batches_step_as_one_large_batch(tmp_path):
    changes = PLAIN_SGD | {"METRICS.NULL_VAL": None, "TRAIN.NUM_EPOCHS": 1}
    whole = train(tmp_path / "whole", changes | ONE_STEP)
    parts = train(tmp_path / "parts", changes | {"TRAIN.DATA.BATCH_SIZE": 13, "TRAIN.CALLBACKS": [GradAccumulation(7)]})
    torch.testing.assert_close(last_weights(whole), last_weights(parts))


class Auxiliary(Line):
    def __init__(self, config):
        super().__init__(config)
        self.extra = nn.Parameter(torch.zeros(()))

    def forward(self, inputs):
        return {"prediction": super().forward(inputs), "aux_loss": 3 * self.extra}


class Demanding(Auxiliary):
    _required_callbacks = (AddAuxiliaryLoss,)


class OwnLoss(Demanding):
    def forward(self, inputs):
        return super().forward(inputs) | {"loss": 2 * self.extra}


@pytest.mark.parametrize(
    ("model", "callbacks", "slope"),
    [(Auxiliary, [], 0), (Auxiliary, [AddAuxiliaryLoss()], 3), (Demanding, [], 3), (OwnLoss, [], 5)],
)
def test_an_auxiliary_loss_is_added_once(model, callbacks, slope, tmp_path):
    run = train(tmp_path, PLAIN_SGD | ONE_STEP | using(model) | {"TRAIN.CALLBACKS": callbacks})
    assert last_weights(run)["extra"] == pytest.approx(-0.01 * slope)


class Fixed(Line):
    def __init__(self, config):
        super().__init__(config)
        self.requires_grad_(False)


@pytest.mark.parametrize(("changes", "epochs"), [(using(Line) | {"TRAIN.CALLBACKS": [NoBP()]}, 2), (using(Fixed), 1)])
def test_a_run_that_learns_nothing_ends(changes, epochs, tmp_path):
    untrained = train(tmp_path / "untrained", using(Line) | {"TRAIN.OPTIM.PARAM.lr": 0.0})
    for _ in range(2):
        run = train(tmp_path / "run", changes)
        assert scores(run) == pytest.approx(scores(untrained)) and len(curve(run, "epoch")) == epochs


def test_selective_learning_drops_targets_and_resumes(tmp_path):
    estimator = train(tmp_path / "estimator", using(Line)) / "Line_best_val_MAE.pt"
    selective = SelectiveLearning(0.3, 0.3, Line, {"input_len": 6, "output_len": 4}, str(estimator))
    counts, callback = recording("on_epoch_end", lambda runner: int(runner.loss_sums[1]))
    changes = {"TRAIN.CALLBACKS": [selective, callback]}
    alone = train(tmp_path / "alone", changes)
    assert counts[1] < 0.9 * counts[0] and counts[0] < 0.8 * 91 * 4 * 3
    train(tmp_path / "resumed", changes | {"TRAIN.NUM_EPOCHS": 1})
    torch.testing.assert_close(last_weights(train(tmp_path / "resumed", changes)), last_weights(alone), rtol=0, atol=0)


def test_hooks_come_in_the_order_of_basicts(tmp_path):
    expected = "train_start epoch_start step_start compute_loss backward optimizer_step step_end epoch_end"
    expected += " validate_start validate_end test_start test_end train_end test_start test_end"
    seen = []
    hooks = {f"on_{name}": lambda runner, name=name: seen.append(name) for name in expected.split()}
    train(tmp_path, ONE_STEP | {"TEST.INTERVAL": 1, "TRAIN.CALLBACKS": [watching(**hooks)]})
    assert " ".join(seen) == expected


def test_callbacks_can_read_the_final_scores(tmp_path):
    seen, callback = recording("on_test_end", lambda runner: runner.meter_pool.get_value("test/MAE"))
    assert [scores(train(tmp_path, {"TRAIN.CALLBACKS": [callback]}))["overall/MAE"]] == seen


def test_tensorboard_the_log_and_progress_bars_follow_a_continued_run(tmp_path, caplog, capsys):
    with caplog.at_level(logging.INFO, "sensorcast"):
        for epochs in (2, 3):
            train(tmp_path, {"TEST.INTERVAL": 1, "TRAIN.NUM_EPOCHS": epochs})
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    for tag in ("train/loss", "val/MAE", "test/RMSE"):
        assert [event.step for event in events.Scalars(tag)] == [1, 2, 3]
        assert [event.value for event in events.Scalars(tag)] == pytest.approx(curve(tmp_path, tag.replace("/", "_")))
    assert f"0/{STEPS_PER_EPOCH} [" in capsys.readouterr().err
    assert (tmp_path / "log.txt").read_text().count("Result <val>") == 3


class Waits(TorchDispatchMode):
    """Lists the operations that, on a GPU, would wait for a value from it."""

    def __init__(self):
        super().__init__()
        self.found, self.watching = [], False

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags)
        self.found += [str(operation)] * bool(waits and self.watching)
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize(("loss", "waits"), [("MAE", False), ("MAPE", False), (nn.L1Loss(), True)])
def test_a_step_does_not_wait_for_the_device(loss, waits, tmp_path):
    mode = Waits()
    callback = watching(
        on_epoch_start=lambda _: vars(mode).update(watching=False),
        on_step_end=lambda runner: vars(mode).update(watching=runner.global_steps < STEPS_PER_EPOCH),
    )
    changes = {"TRAIN.CLIP_GRAD_PARAM.max_norm": 5, "TRAIN.EMA": 0.9, "TRAIN.LR_SCHEDULER.TYPE": "WarmupCosine"}
    with mode:
        train(tmp_path, changes | {"TRAIN.LOSS": loss, "TRAIN.NUM_EPOCHS": 1, "TRAIN.CALLBACKS": [callback]})
    assert bool(mode.found) == waits, mode.found


def test_bfloat16_and_tf32_are_for_training_only(tmp_path):
    seen = set()

    class Probe(Line):
        def forward(self, inputs):
            forecast = super().forward(inputs)
            seen.add((self.training, forecast.dtype, torch.backends.cudnn.allow_tf32))
            return forecast

    changes = using(Probe) | {"TRAIN.PRECISION": "bfloat16", "ENV.TF32": True}
    evaluate(train(tmp_path / "run", changes), tmp_path / "scored", changes)
    assert seen == {(True, torch.bfloat16, True), (False, torch.float32, False)}


def test_the_process_gets_its_switches_back(tmp_path):
    def switches(_=None):
        return torch.are_deterministic_algorithms_enabled(), torch.backends.cudnn.benchmark

    seen, callback = recording("on_step_end", switches)
    train(tmp_path, ONE_STEP | {"ENV.DETERMINISTIC": True, "ENV.CUDNN.BENCHMARK": True, "TRAIN.CALLBACKS": [callback]})
    assert (seen, switches()) == ([(True, True)], (False, False))


def test_a_model_may_have_a_part_named_module(tmp_path):
    class Wrapper(nn.Module):
        sizes = Line.sizes

        def __init__(self, config):
            super().__init__()
            self.module = Line(config)

        def forward(self, inputs):
            return self.module(inputs)

    run = train(tmp_path / "run", using(Wrapper))
    assert scores(evaluate(run, tmp_path / "scored", using(Wrapper))) == scores(run)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"TRAIN.OPTIM.TYPE": "Adamw"}, "Did you mean AdamW"),
        ({"TRAIN.OPTIM.PARAM.weight_decy": 1}, "Did you mean TRAIN.OPTIM.PARAM.weight_decay"),
        ({"TRAIN.OPTIM.PARAM.lr": "fast"}, "does not suit Adam"),
        ({"TRAIN.LR_SCHEDULER.TYPE": "MultiStepLR"}, "milestones"),
        ({"TRAIN.LR_SCHEDULER": {"TYPE": "WarmupCosine", "PARAM": {"warmup": 5}}}, "from 0 to 1"),
        ({"MODEL.PARAM.num_layers": 2}, "Did you mean MODEL.PARAM.num_layer"),
        ({"TRAIN.LOSS": "MEA"}, "Unknown metric"),
        ({"METRICS.FUNCS.X": 3}, "must be a function"),
        ({"TRAIN.CALLBACKS": [NoBP]}, "takes instances"),
        ({"TRAIN.CUDA_GRAPH": True}, "needs one GPU"),
        ({"TRAIN.FINETUNE_FROM": "absent.pt"}, "no checkpoint absent.pt"),
        ({"RUNNER": "torch.nn:Linear"}, "RUNNER must be"),
        ({"SCALER.TYPE": "standard"}, "SCALER.TYPE must be"),
        ({"EVAL.ROUNDS": 9}, "no window"),
        (
            {"EVAL.ROUNDS": 2, "DATASET.PARAM": {"train_val_test_ratio": [0.6, 0.04, 0.36], "overlap": "inputs"}},
            "valid",
        ),
    ],
)
def test_a_bad_setting_is_refused_before_anything_is_written(changes, message, tmp_path):
    with pytest.raises(UserError, match=message):
        train(tmp_path / "run", changes)
    assert not list(tmp_path.iterdir())


def test_a_spent_time_limit_finishes_the_run_after_one_validation(tmp_path):
    steps = []
    counting = watching(on_step_end=lambda runner: steps.append(runner.global_steps))
    for _ in range(2):
        train(tmp_path, {"TRAIN.TIME_LIMIT": 1e-9, "VAL.INTERVAL": 5, "TRAIN.CALLBACKS": [counting]})
    assert steps == [1]
    assert curve(tmp_path, "val_MAE") == [pytest.approx(scores(tmp_path, "val")["overall/MAE"])]
