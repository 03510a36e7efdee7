"""Every config key, section by section. docs/config.md says what each means."""

# ruff: noqa: RUF009  (`setting` and `section` return dataclass fields)

from dataclasses import dataclass
from typing import Any

from sensorcast.config.rules import (
    ANY,
    CODE,
    CODE_OR_NONE,
    COUNT,
    DICT,
    FLAG,
    NUMBER,
    POSITIVE,
    REQUIRED,
    SHARE,
    TEXT,
    WHOLE,
    list_of,
    one_of,
    optional,
    section,
    setting,
)


@dataclass(slots=True)
class Cudnn:
    ENABLED: bool = setting(FLAG, True, "weights")
    BENCHMARK: bool = setting(FLAG, False, "weights")
    DETERMINISTIC: bool = setting(FLAG, True, "weights")


@dataclass(slots=True)
class Environment:
    SEED: int = setting(WHOLE, 1, "weights")
    TF32: bool = setting(FLAG, False, "weights")
    DETERMINISTIC: bool = setting(FLAG, False, "weights")
    CUDNN: Cudnn = section(Cudnn)


@dataclass(slots=True)
class DatasetParam:
    dataset_name: str | None = setting(optional(TEXT), None, "data")
    path: str | None = setting(optional(TEXT), None, "data")
    read: dict[str, Any] = setting(DICT, {}, "data")
    input_len: int = setting(COUNT, REQUIRED, "weights")
    output_len: int = setting(COUNT, REQUIRED, "weights")
    lookback: int | None = setting(optional(COUNT), None, "weights", recipe=True)
    train_val_test_ratio: list[float] = setting(list_of(POSITIVE), [0.6, 0.2, 0.2], "weights")
    split_dates: list[Any] | None = setting(optional(list_of(ANY)), None, "weights")
    overlap: bool | str = setting(one_of(True, False, "inputs", "windows"), True, "weights")
    history_start: Any = setting(ANY, None, "weights")
    fold: dict[str, int] = setting(DICT, {}, "weights", recipe=True)
    stack: bool = setting(FLAG, False, "weights", recipe=True)
    neighbours: int = setting(WHOLE, 0, "weights", recipe=True)
    null_is_gap: bool = setting(FLAG, False, "weights", recipe=True)
    local_clock: bool = setting(FLAG, False, "weights", recipe=True)
    floor: bool = setting(FLAG, False, "weights")
    stations: Any = setting(ANY, None, "data")
    count: Any = setting(ANY, None, "data")
    box: Any = setting(ANY, None, "data")
    protocol: str = setting(one_of("observed", "official"), "observed", "weights")


@dataclass(slots=True)
class Dataset:
    NAME: str = setting(TEXT, REQUIRED, "data")
    TYPE: Any = setting(CODE, "sensorcast.data:TimeSeriesForecastingDataset", "data")
    PARAM: DatasetParam = section(DatasetParam)
    OWN: dict[str, Any] = setting(DICT, {}, "data")  # the further PARAM of a user's own TYPE


@dataclass(slots=True)
class ScalerParam:
    dataset_name: str | None = setting(optional(TEXT), None, "nothing")
    train_ratio: float | None = setting(optional(POSITIVE), None, "weights")
    norm_each_channel: bool = setting(FLAG, True, "weights")
    rescale: bool = setting(FLAG, False, "weights")


@dataclass(slots=True)
class Scaler:
    TYPE: Any = setting(CODE_OR_NONE, None, "weights")
    PARAM: ScalerParam = section(ScalerParam)
    OWN: dict[str, Any] = setting(DICT, {}, "weights")  # the further PARAM of a user's own TYPE


@dataclass(slots=True)
class Model:
    NAME: str | None = setting(optional(TEXT), None, "weights", recipe=True)  # checkpoints are named by it
    ARCH: Any = setting(CODE, REQUIRED, "weights", recipe=True)
    PARAM: dict[str, Any] = setting(DICT, {}, "weights", recipe=True)
    FORWARD_FEATURES: list[int] | None = setting(optional(list_of(WHOLE)), None, "weights", recipe=True)
    TARGET_FEATURES: list[int] | None = setting(one_of(None, [0], (0,)), [0], "nothing", recipe=True)
    SETUP_GRAPH: bool = setting(FLAG, False, "weights", recipe=True)


@dataclass(slots=True)
class Metrics:
    FUNCS: dict[str, Any] = setting(DICT, {"MAE": "MAE", "RMSE": "RMSE"}, "weights")
    TARGET: str = setting(TEXT, "MAE", "weights")
    BEST: str = setting(one_of("min", "max"), "min", "weights")
    NULL_VAL: float | None = setting(optional(NUMBER), None, "weights")


@dataclass(slots=True)
class Optimizer:
    TYPE: Any = setting(CODE, "Adam", "weights", recipe=True)
    PARAM: dict[str, Any] = setting(DICT, {}, "weights", recipe=True)


@dataclass(slots=True)
class Scheduler:
    TYPE: Any = setting(CODE_OR_NONE, None, "weights", recipe=True)
    PARAM: dict[str, Any] = setting(DICT, {}, "weights", recipe=True)


@dataclass(slots=True)
class Clipping:
    max_norm: float | None = setting(optional(POSITIVE), None, "weights", recipe=True)


@dataclass(slots=True)
class Curriculum:
    WARM_EPOCHS: int = setting(WHOLE, 0, "weights", recipe=True)
    CL_EPOCHS: int | None = setting(optional(COUNT), None, "weights", recipe=True)
    PREDICTION_LENGTH: int | None = setting(optional(COUNT), None, "weights", recipe=True)
    STEP_SIZE: int = setting(COUNT, 1, "weights", recipe=True)


@dataclass(slots=True)
class TrainingData:
    BATCH_SIZE: int = setting(COUNT, 64, "weights")
    SHUFFLE: bool = setting(FLAG, True, "weights")
    SERIES: int | None = setting(optional(COUNT), None, "weights", recipe=True)
    RECENCY: float = setting(SHARE, 0, "weights", recipe=True)


@dataclass(slots=True)
class Training:
    NUM_EPOCHS: int = setting(COUNT, 100, "length", budget=True)
    STEPS_PER_EPOCH: int | None = setting(optional(COUNT), None, "weights", budget=True)
    TIME_LIMIT: float | None = setting(optional(POSITIVE), None, "weights", budget=True)
    CKPT_SAVE_DIR: str | None = setting(optional(TEXT), None, "nothing")
    FINETUNE_FROM: str | None = setting(optional(TEXT), None, "weights", recipe=True)
    LOSS: Any = setting(CODE, "MAE", "weights")
    LOSS_ARGS: dict[str, Any] = setting(DICT, {}, "weights")
    OPTIM: Optimizer = section(Optimizer)
    LR_SCHEDULER: Scheduler = section(Scheduler)
    CLIP_GRAD_PARAM: Clipping = section(Clipping)
    EARLY_STOPPING_PATIENCE: int | None = setting(optional(COUNT), None, "weights", budget=True)
    CL: Curriculum = section(Curriculum)
    CALLBACKS: list[Any] = setting(list_of(ANY), [], "weights", recipe=True)
    PRECISION: str = setting(one_of("auto", "float32", "bfloat16"), "auto", "weights")
    CUDA_GRAPH: bool = setting(FLAG, False, "weights")
    EMA: float = setting(SHARE, 0, "weights", recipe=True)
    HIDE: float = setting(SHARE, 0, "weights", recipe=True)
    DATA: TrainingData = section(TrainingData)
    REFIT: float | None = setting(optional(POSITIVE), None, "weights", recipe=True)


@dataclass(slots=True)
class ScoringData:
    BATCH_SIZE: int = setting(COUNT, 64, "nothing")


@dataclass(slots=True)
class Validation:
    INTERVAL: int = setting(COUNT, 1, "weights")
    STRIDE: int = setting(COUNT, 1, "weights")
    DATA: ScoringData = section(ScoringData)


@dataclass(slots=True)
class Testing:
    INTERVAL: int | None = setting(optional(COUNT), None, "nothing")
    STRIDE: int = setting(COUNT, 1, "scores")
    DATA: ScoringData = section(ScoringData)


@dataclass(slots=True)
class Evaluation:
    HORIZONS: list[int] | None = setting(optional(list_of(COUNT)), None, "scores")
    USE_GPU: bool = setting(FLAG, True, "nothing")
    SAVE_RESULTS: bool = setting(FLAG, False, "nothing")
    SPLITS: list[str] | None = setting(optional(list_of(one_of("val", "test"))), None, "nothing")
    HIDE: float = setting(SHARE, 0, "scores")
    ROUNDS: int = setting(COUNT, 1, "scores")
    MEMBERS: int = setting(COUNT, 1, "scores")
    BY_SERIES: bool = setting(FLAG, False, "scores")


@dataclass(slots=True, eq=False)
class Sections:
    DESCRIPTION: str = setting(TEXT, "", "nothing")
    GPU_NUM: int = setting(WHOLE, 1, "nothing")
    RUNNER: Any = setting(CODE, "sensorcast.runners:SimpleTimeSeriesForecastingRunner", "weights", recipe=True)
    RUNNER_OWN: dict[str, Any] = setting(DICT, {}, "weights", recipe=True)  # dotted keys that only RUNNER reads
    ENV: Environment = section(Environment)
    DATASET: Dataset = section(Dataset)
    SCALER: Scaler = section(Scaler)
    MODEL: Model = section(Model)
    METRICS: Metrics = section(Metrics)
    TRAIN: Training = section(Training)
    VAL: Validation = section(Validation)
    TEST: Testing = section(Testing)
    EVAL: Evaluation = section(Evaluation)


# Older configs have these. Here they change nothing.
IGNORED = (
    "_",
    "DATASET.PARAM.memmap",
    "MODEL.DDP_FIND_UNUSED_PARAMETERS",
    "VAL.DATA.SHUFFLE",
    "TEST.DATA.SHUFFLE",
    *(
        f"{split}.DATA.{name}"
        for split in ("TRAIN", "VAL", "TEST")
        for name in ("NUM_WORKERS", "PIN_MEMORY", "PREFETCH")
    ),
)
