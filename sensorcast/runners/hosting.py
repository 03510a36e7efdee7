"""A dict config as BasicTS's own config."""

import copy
from pathlib import Path
from typing import Any

import torch
from basicts.configs import BasicTSForecastingConfig, BasicTSModelConfig
from basicts.runners.callback import BasicTSCallback, CurriculumLearning, EarlyStopping, GradientClipping
from torch import nn

from sensorcast.config.schema import Config
from sensorcast.errors import UserError


def callbacks_for(config: Config, model: nn.Module) -> list[BasicTSCallback]:
    callbacks = [copy.copy(callback) for callback in config["TRAIN.CALLBACKS"]]  # a config may serve several runs
    if not all(isinstance(callback, BasicTSCallback) for callback in callbacks):
        raise UserError("TRAIN.CALLBACKS takes instances of BasicTS's callbacks, such as GradAccumulation(2).")
    if config["TRAIN.CLIP_GRAD_PARAM.max_norm"]:
        callbacks.append(GradientClipping(config["TRAIN.CLIP_GRAD_PARAM.max_norm"], foreach=True))
    if config["TRAIN.EARLY_STOPPING_PATIENCE"]:
        callbacks.append(EarlyStopping(config["TRAIN.EARLY_STOPPING_PATIENCE"]))
    if config["TRAIN.CL.CL_EPOCHS"]:
        length = config["TRAIN.CL.PREDICTION_LENGTH"] or config["DATASET.PARAM.output_len"]
        callbacks.append(
            CurriculumLearning(
                length, *(config[f"TRAIN.CL.{key}"] for key in ("WARM_EPOCHS", "CL_EPOCHS", "STEP_SIZE"))
            )
        )
    required = getattr(model, "_required_callbacks", ())
    return callbacks + [kind() for kind in required if not any(isinstance(callback, kind) for callback in callbacks)]


def host_config(config: Config, model: nn.Module, name: str, folder: Path, device: torch.device) -> Any:
    # BasicTS builds its model from a class. Ours is built already, because only the data can size it.
    built = type(name, (), {"__new__": lambda *_: model, "forward": lambda inputs: model(inputs)})
    return BasicTSForecastingConfig(
        model=built,
        model_config=BasicTSModelConfig(),
        dataset_name=config["DATASET.NAME"],
        input_len=config["DATASET.PARAM.input_len"],
        output_len=config["DATASET.PARAM.output_len"],
        gpus=str(device.index) if device.type == "cuda" else None,
        seed=config["ENV.SEED"],
        callbacks=callbacks_for(config, model),
        scaler=None,
        rescale=config["SCALER.PARAM.rescale"],
        metrics=[],
        target_metric="loss",
        best_metric=config["METRICS.BEST"],
        num_epochs=config["TRAIN.NUM_EPOCHS"],
        train_batch_size=config["TRAIN.DATA.BATCH_SIZE"],
        val_interval=1,
        test_interval=config["TEST.INTERVAL"],
        eval_horizons=config["EVAL.HORIZONS"],
        eval_after_train=False,
        ckpt_save_dir=str(folder),
        tf32=config["ENV.TF32"],
        deterministic=config["ENV.DETERMINISTIC"],
        cudnn_enabled=config["ENV.CUDNN.ENABLED"],
        cudnn_benchmark=config["ENV.CUDNN.BENCHMARK"],
        cudnn_determinstic=config["ENV.CUDNN.DETERMINISTIC"],
    )
