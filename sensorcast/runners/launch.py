"""`train` and `evaluate`, as the commands and the Python API both call them."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from sensorcast.config.code import resolve
from sensorcast.config.schema import Config
from sensorcast.data.panel import Panel
from sensorcast.data.statistics import Scaling
from sensorcast.data.task import open_panel
from sensorcast.errors import UserError
from sensorcast.runners.checkpoints import save_checkpoint
from sensorcast.runners.folder import SCORE_FILES, claimed, pack_for_predict, remove
from sensorcast.runners.hardware import choose_device, keep_freed_memory
from sensorcast.runners.job import Job, digest
from sensorcast.runners.optimising import build_optimizer, build_schedule
from sensorcast.runners.results import Results
from sensorcast.runners.runner import SimpleTimeSeriesForecastingRunner
from sensorcast.runs import DESCRIPTION, Run, load_checkpoint, load_weights, slug

log = logging.getLogger("sensorcast")


def runner_class(config: Config) -> type[SimpleTimeSeriesForecastingRunner]:
    kind = resolve(config["RUNNER"])
    if not (isinstance(kind, type) and issubclass(kind, SimpleTimeSeriesForecastingRunner)):
        raise UserError("RUNNER must be a runner from sensorcast.runners, or a subclass. Change the import line.")
    return kind


def make_job(config: Config, gpus: str | None, panel: Panel | None = None, scaling: Scaling | None = None) -> Job:
    keep_freed_memory()
    chained, device = runner_class(config).chained, choose_device(gpus)
    panel = panel or open_panel(config)
    if scaling is not None and len(scaling.mean) != len(panel.series):
        raise UserError(f"The checkpoint is for {len(scaling.mean)} series, and {panel.name} has {len(panel.series)}.")
    job = Job(config, panel, chained, device, scaling)
    job.task.index("test", rounds=config["EVAL.ROUNDS"])
    return job


def default_home(job: Job) -> Path:
    lengths = job.task.framing.input_len, job.task.framing.output_len
    usual = Path("checkpoints", slug(job.name), "_".join(map(str, (slug(job.task.panel.name), *lengths))))
    return Path(job.config["TRAIN.CKPT_SAVE_DIR"] or usual)


@contextmanager
def working_in(job: Job, folder: Path, facts: dict[str, Any]) -> Iterator[None]:
    with ExitStack() as stack:
        if job.ranks.first:
            stack.enter_context(claimed(folder, facts))
        stack.callback(job.ranks.leave)
        yield


def finish(job: Job, folder: Path, parts: list[str]) -> None:
    if job.ranks.first:
        pack_for_predict(job, folder)
    results = Results(job, folder)
    for part in job.config["EVAL.SPLITS"] or parts:
        results.score(part)
    log.info("The run is in %s", folder)


def train(config: Config, out: Path | None = None, gpus: str | None = None, panel: Panel | None = None) -> Path:
    """Train or resume, then score the best weights. Returns the run folder."""
    job = make_job(config, gpus, panel)
    build_schedule(config, build_optimizer(config, [], job.device))  # refuse bad settings before writing anything
    folder = out or default_home(job) / job.identity
    facts = job.facts()
    with working_in(job, folder, facts):
        folder.mkdir(parents=True, exist_ok=True)  # for the other ranks, since BasicTS's own attempt would race
        runner = runner_class(config)(job, folder)
        job.ranks.join(job.device)  # only now, or BasicTS would wrap the model in a DDP that needs a GPU
        data = f"{job.task.panel.name}{' (synthetic data)' * job.task.panel.synthetic}"
        log.info(
            "Training %s on %s, on the %s in %s.", job.name, data, job.device.type.upper(), str(runner.ptdtype)[6:]
        )
        runner.train()
        if job.ranks.first and len(runner.curve) > runner.start_epoch:
            remove(folder, *SCORE_FILES)  # they were those of earlier weights
        load_weights(job.model, runner.best["model_state_dict"], folder)
        runner.callback_handler.trigger("on_test_start", runner)
        finish(job, folder, ["val", "test"])
        runner.callback_handler.trigger("on_test_end", runner)
    return folder


def evaluate(
    config: Config, checkpoint: Path, out: Path | None = None, gpus: str | None = None, panel: Panel | None = None
) -> Path:
    """Score a checkpoint, or a run folder's best one. The result is a run folder of its own."""
    if checkpoint.is_dir():
        checkpoint /= Run.open(checkpoint).facts["checkpoint"]
    saved = load_checkpoint(checkpoint)
    saved = {key: value for key, value in (saved.get("best", {}) | saved).items() if key != "best"}
    # Weights belong with the scaling that they were trained under. The release's checkpoints carry none.
    stats = saved["scaler_stats"] if "fingerprint" in saved else None
    job = make_job(
        config,
        gpus if config["EVAL.USE_GPU"] else "cpu",
        panel,
        stats and Scaling(**{k: v.numpy() for k, v in stats.items()}),
    )
    load_weights(job.model, saved["model_state_dict"], checkpoint)
    if saved.get("fingerprint", job.task.panel.fingerprint) != job.task.panel.fingerprint:
        log.warning(
            "%s was trained on other data than this %s. Using its own scaling.", checkpoint, job.task.panel.name
        )
    modes = [config[f"EVAL.{key}"] for key in ("HIDE", "ROUNDS", "MEMBERS")]
    facts = job.facts() | {
        "identity": digest([job.identity, modes, hashlib.sha256(checkpoint.read_bytes()).hexdigest()])
    }
    folder = out or default_home(job) / f"evaluate-{facts['identity']}"
    in_place = (folder / DESCRIPTION).exists() and checkpoint.resolve() == (folder / job.best_file).resolve()
    if in_place and modes == [Run.open(folder).config[f"EVAL.{key}"] for key in ("HIDE", "ROUNDS", "MEMBERS")]:
        facts["identity"] = job.identity  # a run may be scored again in its own folder, but not in another mode
    with working_in(job, folder, facts):
        job.ranks.join(job.device)
        if job.ranks.first and not in_place:
            kept = ("epoch", "model_state_dict", "scaler_stats", "best_metrics", "fingerprint")
            save_checkpoint(folder / job.best_file, {key: saved[key] for key in kept if key in saved})
        finish(job, folder, ["test"])
    return folder
