"""`train` and `evaluate`, as the commands and the Python API both call them."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch

from sensorcast.config.code import resolve
from sensorcast.config.loading import load_config
from sensorcast.config.schema import Config
from sensorcast.data.panel import Panel
from sensorcast.data.statistics import Scaling
from sensorcast.data.task import open_panel
from sensorcast.errors import UserError
from sensorcast.files import NO_ROOM, cannot_write, checksum, make_folder
from sensorcast.runners.hardware import backend_settings, choose_device, keep_freed_memory
from sensorcast.runners.hosting import callbacks_for
from sensorcast.runners.job import Job
from sensorcast.runners.optimising import build_optimizer, build_schedule
from sensorcast.runners.packing import pack_for_predict
from sensorcast.runners.results import Results
from sensorcast.runners.runner import SimpleTimeSeriesForecastingRunner
from sensorcast.runners.takeover import needs_takeover, take_over
from sensorcast.runs import Run, is_run, load_checkpoint, load_weights, names, slug
from sensorcast.runs.claiming import claimed, scoring_settings, write_description
from sensorcast.runs.identity import digest, model_code

log = logging.getLogger("sensorcast")
DEVICES = {"cpu": "CPU", "cuda": "GPU"}


def runner_class(config: Config) -> type[SimpleTimeSeriesForecastingRunner]:
    kind = resolve(config.RUNNER)
    if not (isinstance(kind, type) and issubclass(kind, SimpleTimeSeriesForecastingRunner)):
        raise UserError("RUNNER must be a runner from sensorcast.runners, or a subclass. Change the import line.")
    return kind


def make_job(config: Config, gpus: str | None, panel: Panel | None = None, scaling: Scaling | None = None) -> Job:
    config = load_config(config)  # it may be a plain dict, or have been changed in place
    keep_freed_memory()
    chained, device = (
        runner_class(config).chained,
        choose_device("cpu" if gpus is None and not config.GPU_NUM else gpus),
    )
    panel = panel or open_panel(config)
    if scaling is not None and len(scaling.mean) != len(panel.series):
        raise UserError(f"The checkpoint is for {len(scaling.mean)} series, and {panel.name} has {len(panel.series)}.")
    job = Job(config, panel, chained, device, scaling)
    for part in config.EVAL.SPLITS or job.task.split.held_out[-1:]:
        job.task.index(part, rounds=config.EVAL.ROUNDS)
    return job


def default_home(job: Job) -> Path:
    lengths = job.task.framing.input_len, job.task.framing.output_len
    usual = Path("checkpoints", slug(job.name), "_".join(map(str, (slug(job.task.panel.name), *lengths))))
    return Path(job.config.TRAIN.CKPT_SAVE_DIR or usual)


@contextmanager
def working_in(job: Job, folder: Path, facts: dict[str, Any]) -> Iterator[None]:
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


def finish(job: Job, folder: Path, parts: list[str]) -> dict[str, Any]:
    if job.ranks.first:
        pack_for_predict(job, folder)
    results = Results(job, folder)
    scores = {part: results.score(part) for part in job.config.EVAL.SPLITS or parts}
    if job.ranks.first:
        Run.open(folder).adopt(*names.SCORED, names.CALIBRATION)
    log.info("The run is in %s", folder)
    return scores


def make_ready(job: Job) -> None:
    """Load any weights to start from, and refuse what would fail later, before anything is written."""
    config = job.config
    build_schedule(config, build_optimizer(config, [], job.device))
    callbacks_for(job)
    if not config.EVAL.SPLITS and "val" in job.task.split.held_out:
        job.task.index("val", rounds=config.EVAL.ROUNDS)
    if config.TRAIN.FINETUNE_FROM:
        path = Path(config.TRAIN.FINETUNE_FROM)
        load_weights(job.model, load_checkpoint(path)["model_state_dict"], path)


def train(config: Config, out: Path | None = None, gpus: str | None = None, panel: Panel | None = None) -> Path:
    """Train or resume, then score the best weights. Returns the run folder."""
    job = make_job(config, gpus, panel)
    make_ready(job)
    folder = Path(out or default_home(job) / job.identity)
    if needs_takeover(folder):
        take_over(folder, make_job(config, gpus, job.task.panel))
    with working_in(job, folder, job.facts()):
        runner = runner_class(config)(job, make_folder(folder))  # BasicTS's own attempt would race among the ranks
        job.ranks.join(job.device)  # only now, or BasicTS would wrap the model in a DDP that needs a GPU
        data = f"{job.task.panel.name}{' (synthetic data)' * job.task.panel.synthetic}"
        log.info("Training %s on %s, on the %s in %s.", job.name, data, DEVICES[job.device.type], runner.precision)
        runner.train()
        runner.test_best(lambda: finish(job, folder, job.task.split.held_out))
    return folder


def train_unscored(job: Job, folder: Path) -> dict[str, Any]:
    """Train `job` in a scratch `folder`, and return its best checkpoint."""
    make_ready(job)
    with working_in(job, folder, job.facts()):
        runner = runner_class(job.config)(job, folder)
        runner.train()
    return runner.state.best


def evaluate(
    config: Config, checkpoint: Path, out: Path | None = None, gpus: str | None = None, panel: Panel | None = None
) -> Path:
    """Score a checkpoint, or a run folder's best one. The result is a run folder of its own."""
    checkpoint = Path(checkpoint)
    if checkpoint.is_dir():
        run = Run.open(checkpoint)
        checkpoint /= run.facts["checkpoint"]
        saved = run.read(checkpoint.name)
        if run.facts.get("model_code") not in (None, model_code(load_config(config))):
            log.warning(
                "The model's code has changed since %s was trained. Scoring its weights all the same.", run.folder
            )
    else:
        saved = load_checkpoint(checkpoint)
    saved = {key: value for key, value in (saved.get("best", {}) | saved).items() if key != "best"}
    # Weights belong with the scaling that they were trained under. The release's checkpoints carry none.
    stats = saved.get("scaler_stats") if "fingerprint" in saved else None
    scaling = Scaling(**{name: x.numpy() for name, x in stats.items()}) if stats else None
    job = make_job(config, gpus if config.EVAL.USE_GPU else "cpu", panel, scaling)
    load_weights(job.model, saved["model_state_dict"], checkpoint)
    if saved.get("fingerprint", job.task.panel.fingerprint) != job.task.panel.fingerprint:
        log.warning(
            "%s was trained on other data than this %s. Using its own scaling.", checkpoint, job.task.panel.name
        )
    facts = job.facts()
    facts["identity"] = digest([job.identity, scoring_settings(facts), checksum(checkpoint)])
    folder = Path(out or default_home(job) / f"evaluate-{facts['identity']}")
    in_place = is_run(folder) and checkpoint.resolve() == (folder / job.best_file).resolve()
    if in_place and needs_takeover(folder):
        take_over(folder, job)
    if in_place:
        Run.open(folder).read_bytes(job.best_file)  # refuses weights that are not the run's own
    if in_place and scoring_settings(facts) == scoring_settings(Run.open(folder).facts):
        facts["identity"] = job.identity  # a run may be scored again in its own folder, if the scores stay the same
    with working_in(job, folder, facts):
        job.ranks.join(job.device)
        if job.ranks.first and not in_place:
            write_description(folder, facts)
            kept = ("epoch", "model_state_dict", "scaler_stats", "best_metrics", "fingerprint")
            Run.open(folder).write({job.best_file: {key: saved[key] for key in kept if key in saved}})
        finish(job, folder, ["test"])
    return folder
