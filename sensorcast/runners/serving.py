"""A stored run's model, called through the hooks of the user's runner."""

from typing import Any

from torch import nn

from sensorcast.config.schema import Config
from sensorcast.errors import UserError
from sensorcast.runners.runner import runner_class
from sensorcast.runs import Run
from sensorcast.runs.run import names_a_config


def model_with_hooks(run: Run, config: Any, refitted: bool = False) -> nn.Module:
    """As `run.load_model`, for a run with `forecasting_hooks`. `config` is the user's, as a file or loaded."""
    if not names_a_config(config):
        hooks = "`, `".join(run.facts["forecasting_hooks"])
        raise UserError(
            f"This run forecasts through `{hooks}` of your own runner, {run.config.RUNNER}. "
            "Opening a run runs no code, so name its config file with --model."
        )

    def through_runner(config: Config, model: nn.Module) -> nn.Module:
        return runner_class(config).serve(config, model, run.scaling, run.channel_order)

    return run.load_model(config, refitted, through_runner)
