"""A curriculum trains on the first steps of the horizon, and adds the rest by epoch. A short budget cuts it off."""

import math
from collections.abc import Mapping
from typing import Any

from basicts.runners.callback import CurriculumLearning

from sensorcast.config.schema import Config
from sensorcast.errors import UserError


def _curricula(config: Config) -> list[CurriculumLearning]:
    found = [callback for callback in config.TRAIN.CALLBACKS if isinstance(callback, CurriculumLearning)]
    keys = config.TRAIN.CL
    if keys.CL_EPOCHS:
        length = keys.PREDICTION_LENGTH or config.DATASET.PARAM.output_len
        found.append(CurriculumLearning(length, keys.WARM_EPOCHS, keys.CL_EPOCHS, keys.STEP_SIZE))
    return found


def is_cut_short(config: Config, epochs: int) -> bool:
    """Whether the last of `epochs` epochs of `config` trains on less than the whole horizon."""
    horizon = config.DATASET.PARAM.output_len
    return any(curriculum.curriculum_learning(epochs) < horizon for curriculum in _curricula(config))


def _may_be_cut_short(config: Config) -> bool:
    if config.TRAIN.TIME_LIMIT:  # it may end in any epoch, and the one after the warm-up trains on the fewest steps
        firsts = [min(curriculum.warm_up_epochs + 1, config.TRAIN.NUM_EPOCHS) for curriculum in _curricula(config)]
        return any(is_cut_short(config, epoch) for epoch in firsts)
    return is_cut_short(config, config.TRAIN.NUM_EPOCHS)


def within_budget(label: str, config: Config, changes: Mapping[str, Any]) -> tuple[Config, list[str]]:
    """`config`, training on the whole horizon from the start if its curriculum would not get there, and a note if so.

    Args:
        label: the model's name in messages.
        config: with the budget that it will run on.
        changes: what the user set. A curriculum that was asked for there is refused rather than dropped.
    """
    if not _may_be_cut_short(config):
        return config, []
    horizon = config.DATASET.PARAM.output_len
    if any(key.startswith("TRAIN.CL") and not key.startswith("TRAIN.CLIP") for key in changes):
        step_size = math.ceil(horizon / config.TRAIN.NUM_EPOCHS)
        raise UserError(
            f"The curriculum of {label} would not reach step {horizon} within the budget, so its later steps would be "
            f"untrained. Leave TRAIN.CL out, or give more epochs and no time limit. CL_EPOCHS=1 with "
            f"STEP_SIZE={step_size} fits {config.TRAIN.NUM_EPOCHS} epochs."
        )
    callbacks = [callback for callback in config.TRAIN.CALLBACKS if not isinstance(callback, CurriculumLearning)]
    whole: dict[str, Any] = {"TRAIN.CALLBACKS": callbacks}
    if config.TRAIN.CL.CL_EPOCHS:  # it stays on, since some runners ask it for the length
        whole |= {"TRAIN.CL.PREDICTION_LENGTH": horizon, "TRAIN.CL.STEP_SIZE": horizon}
    note = f"{label} trained on all {horizon} steps from the start, since its curriculum is longer than the budget."
    return config | whole, [note]
