"""Which methods a user's runner overrides. Each is either called or refused by name."""

import inspect
from collections.abc import Callable
from typing import Any

from sensorcast.errors import UserError

# The steps of a runner that overrides any of these are taken as in BasicTS 0.5.
OLDER_FORECASTING = ("forward", "preprocessing", "postprocessing", "select_input_features", "select_target_features")
OLDER_TRAINING = ("train_iters", "backward", "metric_forward", "curriculum_learning", "setup_graph")
NEWER_STEP = ("_forward", "_metric_forward")
FORECASTING = (*OLDER_FORECASTING, "_forward", "define_model")  # `predict` needs these too

_DATA = "Batches are gathered whole, so give a dataset class as DATASET.TYPE"
_SCORES = "Scores are pooled over each split, so change `forward`, or add a function to METRICS.FUNCS"
_FILES = "sensorcast writes the run folder itself, so do this in `on_epoch_end` or in a callback"
_PREDICT = "Forecasts are made by `sensorcast predict`, which calls `forward`"
REFUSED = {
    **{f"build_{split}_{kind}": _DATA for split in ("train", "val", "test") for kind in ("dataset", "data_loader")},
    "build_scaler": "Give the scaler's class as SCALER.TYPE",
    "build_model": "Override `define_model` instead",
    "check_early_stopping": "Set `self.should_training_stop` in `on_epoch_end` instead",
    **dict.fromkeys(
        (
            *("val_iters", "test", "test_pipeline", "compute_evaluation_metrics", "select_target_time_series"),
            *("_get_metric_weight", "eval", "_eval_loop", "_eval_on_horizons"),
        ),
        _SCORES,
    ),
    **dict.fromkeys(
        (
            *(
                "save_model",
                "save_best_model",
                "load_model",
                "load_model_resume",
                "get_ckpt_path",
                "_save_test_results",
            ),
            *("_save_metrics", "_save_results", "_load_model", "_get_ckpt_path", "_get_ckpt_save_dir"),
            *("print_epoch_meters", "plt_epoch_meters", "reset_epoch_meters"),
        ),
        _FILES,
    ),
    **dict.fromkeys(
        (
            *("inference", "inference_pipeline", "init_inference", "build_inference_dataset"),
            *("on_inference_start", "on_inference_end"),
        ),
        _PREDICT,
    ),
}


def _is_users(kind: type) -> bool:
    return not kind.__module__.startswith(("sensorcast.runners", "sensorcast.legacy", "basicts.", "builtins"))


def overridden(runner: type, hooks: Any = None) -> list[str]:
    """Those of `hooks` that the user's part of the class `runner` defines. By default, all that it defines."""
    own = [name for kind in runner.__mro__ if _is_users(kind) for name in vars(kind) if not name.startswith("__")]
    return [name for name in dict.fromkeys(own) if hooks is None or name in hooks]


def is_customised(runner: type) -> bool:
    """Whether scoring needs an instance of the class `runner`."""
    return any(map(_is_users, runner.__mro__)) or takes_older_steps(runner)


def takes_older_steps(runner: type) -> bool:
    """Whether the class `runner` trains and forecasts through the hooks of BasicTS 0.5."""
    return getattr(runner, "always_older", False) or bool(overridden(runner, OLDER_FORECASTING + OLDER_TRAINING))


def require_honoured(runner: type) -> None:
    """Refuse the class `runner` if any method that it overrides would never be called."""
    reasons = {name: REFUSED[name] for name in overridden(runner, REFUSED)}
    if takes_older_steps(runner):
        mixed = "It also uses the hooks of BasicTS 0.5, so override `forward` or `metric_forward` instead"
        reasons |= dict.fromkeys(overridden(runner, NEWER_STEP), mixed)
    if reasons:
        lines = [f"{runner.__name__}.{name} cannot be honoured. {reason}." for name, reason in reasons.items()]
        raise UserError(" ".join(lines))


def call_with_fewer(hook: Callable[..., Any], *arguments: Any) -> Any:
    """Call `hook` with as many of `arguments` as it takes. The two BasicTS give some hooks different numbers."""
    parameters = inspect.signature(hook).parameters.values()
    if any(one.kind is one.VAR_POSITIONAL for one in parameters):
        return hook(*arguments)
    return hook(*arguments[: sum(one.kind is one.POSITIONAL_OR_KEYWORD for one in parameters)])
