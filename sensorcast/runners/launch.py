"""`train` and `evaluate`, as the commands and the Python API both call them."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch

from sensorcast.config.code import as_json
from sensorcast.config.loading import load_config
from sensorcast.config.schema import Config
from sensorcast.data.panel import Panel
from sensorcast.data.statistics import Scaling
from sensorcast.errors import UserError
from sensorcast.files import NO_ROOM, cannot_write, checksum, make_folder
from sensorcast.runners.hardware import backend_settings, choose_device, keep_freed_memory
from sensorcast.runners.hooks import call_with_fewer, is_customised, overridden
from sensorcast.runners.hosting import callbacks_for
from sensorcast.runners.job import Job
from sensorcast.runners.opening import as_first_read, open_panel
from sensorcast.runners.optimising import build_optimizer, build_schedule
from sensorcast.runners.packing import pack_for_predict
from sensorcast.runners.results import Results
from sensorcast.runners.runner import SimpleTimeSeriesForecastingRunner, build_runner, runner_class
from sensorcast.runners.takeover import needs_takeover, take_over
from sensorcast.runners.weights import Weights
from sensorcast.runs import Run, is_run, load_checkpoint, load_weights, slug
from sensorcast.runs.claiming import claimed, scoring_settings, write_description
from sensorcast.runs.identity import digest

log = logging.getLogger("sensorcast")
DEVICES = {"cpu": "CPU", "cuda": "GPU"}


def make_job(
    config: Config,
    gpus: str | None,
    panel: Panel | None = None,
    scaling: Scaling | None = None,
    fingerprint: str | None = None,
) -> Job:
    """The job of `config` on the device that `gpus` names.

    A `panel` and a `scaling` are found unless given. `fingerprint` is that of the data of any stored weights.
    """
    config = load_config(config)  # it may be a plain dict, or have been changed in place
    keep_freed_memory()
    runner = runner_class(config)
    device = choose_device("cpu" if gpus is None and not config.GPU_NUM else gpus)
    panel = panel or as_first_read(config, open_panel(config), fingerprint)
    if scaling is not None and len(scaling.mean) != len(panel.series):
        raise UserError(f"The checkpoint is for {len(scaling.mean)} series, and {panel.name} has {len(panel.series)}.")
    job = Job(config, panel, runner, device, scaling)
    for part in config.EVAL.SPLITS or job.task.split.held_out[-1:]:
        job.task.index(part, rounds=config.EVAL.ROUNDS)
    return job


def default_home(job: Job) -> Path:
    """The folder that holds the runs of `job`'s model on its data."""
    lengths = job.task.framing.input_len, job.task.framing.output_len
    usual = Path("checkpoints", slug(job.name), "_".join(map(str, (slug(job.task.panel.name), *lengths))))
    return Path(job.config.TRAIN.CKPT_SAVE_DIR or usual)


@contextmanager
def working_in(job: Job, folder: Path, facts: dict[str, Any]) -> Iterator[None]:
    """Hold `folder` for `job`, which `facts` describe, with its backend settings in force."""
    with ExitStack() as stack:
        if job.ranks.first:
            stack.enter_context(claimed(folder, facts))
        stack.enter_context(backend_settings(job.config))
        if job.device.type == "cpu":  # after an error on one rank, leaving an NCCL group would wait for the others
            stack.callback(job.ranks.leave)
        try:
            yield
        except torch.OutOfMemoryError as error:
            raise UserError("The GPU ran out of memory. Lower DATA.BATCH_SIZE under TRAIN, VAL and TEST.") from error
        except OSError as error:  # as from TensorBoard's files
            if error.errno not in NO_ROOM:
                raise
            raise cannot_write(folder, error) from error
        job.ranks.wait()  # no rank returns before the folder is whole
        job.ranks.leave()


def finish(job: Job, folder: Path, parts: Sequence[str]) -> dict[str, Any]:
    """Put in `folder` what `predict` needs, and the scores on the splits `parts` unless the config names others."""
    if job.ranks.first:
        pack_for_predict(job, folder)
    results = Results(job, folder)
    scores = {part: results.score(part) for part in job.config.EVAL.SPLITS or parts}
    log.info("The run is in %s", folder)
    return scores


def _load_start(job: Job) -> None:
    if start := job.config.TRAIN.FINETUNE_FROM:
        load_weights(job.model, load_checkpoint(Path(start))["model_state_dict"], Path(start))


def make_ready(job: Job) -> None:
    """Refuse what would fail later in training `job`, before anything is written."""
    config = job.config
    if not overridden(job.runner_class, ("build_optim", "build_lr_scheduler")):
        build_schedule(config, build_optimizer(config, [], job.device))
    callbacks_for(job)
    if not config.EVAL.SPLITS and "val" in job.task.split.held_out:
        job.task.index("val", rounds=config.EVAL.ROUNDS)
    if not is_customised(job.runner_class):
        _load_start(job)


def _trained_runner(job: Job, folder: Path) -> SimpleTimeSeriesForecastingRunner:
    runner = build_runner(job, make_folder(folder))  # BasicTS's own attempt at the folder would race among the ranks
    if is_customised(job.runner_class):  # only now is the model whole
        _load_start(job)
    job.ranks.join(job.device)  # not before, or BasicTS would wrap the model in a DDP that needs a GPU
    panel = job.task.panel
    data = f"{panel.name} (synthetic data)" if panel.synthetic else panel.name
    log.info("Training %s on %s, on the %s in %s.", job.name, data, DEVICES[job.device.type], runner.precision)
    call_with_fewer(runner.train, runner.older_cfg)
    return runner


def train(config: Config, out: Path | None = None, gpus: str | None = None, panel: Panel | None = None) -> Path:
    """Train or resume, then score the best weights. Returns the run folder.

    Args:
        config: from `load_config`.
        out: the run folder. By default it is named by the run's identity, under `checkpoints/`.
        gpus: as `--gpus` takes it: "cpu", "0", or None for the first GPU if there is one.
        panel: the data, if it is open already.
    """
    config = load_config(config)
    trained_on = Run.open(out).facts["data"]["fingerprint"] if out and is_run(Path(out)) else None
    job = make_job(config, gpus, panel, fingerprint=trained_on)
    make_ready(job)
    folder = Path(out or default_home(job) / job.identity)
    if needs_takeover(folder):
        take_over(folder, make_job(config, gpus, job.task.panel))
    with working_in(job, folder, job.facts()):
        runner = _trained_runner(job, folder)
        job.model.load_state_dict(runner.state.best["model_state_dict"])
        runner.score_finally(lambda: finish(job, folder, job.task.split.held_out))
    return folder


def train_unscored(job: Job, folder: Path) -> dict[str, Any]:
    """Train `job` in a scratch `folder`, and return its best checkpoint."""
    make_ready(job)
    with working_in(job, folder, job.facts()):
        return _trained_runner(job, folder).state.best


def _job_for(config: Config, weights: Weights, gpus: str | None, panel: Panel | None) -> Job:
    """The job that scores `weights`. It holds them already, unless a user's runner has yet to finish its model."""
    config = weights.config_for(load_config(config))
    job = make_job(
        config, gpus if config.EVAL.USE_GPU else "cpu", panel, weights.scaling, weights.content.get("fingerprint")
    )
    weights.warn_of_changes(job)
    if not is_customised(job.runner_class):
        weights.put_in(job.model)
    return job


def _identity_of_scoring(job: Job, weights: Weights, folder: Path | None) -> str:
    """A run may be scored again in its own `folder`, if the scores stay the same. Any other scoring is a new run."""
    settings = job.config.shaping("scores")
    if folder and weights.are_the_best_of(folder):
        if needs_takeover(folder):
            take_over(folder, job)
        if as_json(settings) == scoring_settings(Run.open(folder).facts):
            return job.identity
    return digest([job.identity, settings, checksum(weights.path)])


def evaluate(
    config: Config, checkpoint: Path, out: Path | None = None, gpus: str | None = None, panel: Panel | None = None
) -> Path:
    """Score a checkpoint, or a run folder's best one. Returns the folder of the result, which is a run of its own.

    Args:
        config: from `load_config`.
        checkpoint: a run folder, a checkpoint or a bare state dict.
        out: where to write. By default it is beside the training runs of `config`.
        gpus: as for `train`.
        panel: the data, if it is open already.
    """
    weights = Weights(Path(checkpoint))
    job = _job_for(config, weights, gpus, panel)
    own = {"identity": _identity_of_scoring(job, weights, out and Path(out))}
    folder = Path(out or default_home(job) / f"evaluate-{own['identity']}")
    with working_in(job, folder, job.facts() | own):
        runner = None
        if is_customised(job.runner_class):
            runner = build_runner(job, make_folder(folder))
            weights.put_in(job.model)
        job.ranks.join(job.device)
        if job.ranks.first and not weights.are_the_best_of(folder):
            write_description(folder, job.facts() | own)
            Run.open(folder).write({job.best_file: weights.content})
        if runner:
            runner.score_finally(lambda: finish(job, folder, ["test"]))
        else:
            finish(job, folder, ["test"])
    return folder
