"""The weights that `evaluate` is given, and what is known of where they came from."""

import logging
from pathlib import Path

from torch import nn

from sensorcast.config.code import as_json, is_ours, resolve
from sensorcast.config.schema import Config
from sensorcast.data.statistics import Scaling
from sensorcast.runners.job import Job
from sensorcast.runs import Run, is_run, load_checkpoint, load_weights

log = logging.getLogger("sensorcast")
KEPT = ("epoch", "model_state_dict", "scaler_stats", "best_metrics", "fingerprint")


class Weights:
    """From `place`: a run folder, one of its checkpoints, or any other checkpoint."""

    def __init__(self, place: Path) -> None:
        folder = place if place.is_dir() else place.parent
        self.run = Run.open(folder) if place.is_dir() or is_run(folder) else None
        self.path = folder / self.run.facts["checkpoint"] if self.run and place.is_dir() else place
        if self.run and not place.is_dir() and not self.run.has(place.name):  # it only lies there
            self.run = None
        is_best = self.run and self.path.name == self.run.facts["checkpoint"]
        saved = self.run.read(self.path.name) if self.run and is_best else load_checkpoint(self.path)
        saved = saved.get("best", {}) | saved
        self.content = {key: saved[key] for key in KEPT if key in saved}

    @property
    def scaling(self) -> Scaling | None:
        """The scaling that they were trained under. The STID release's checkpoints carry none."""
        stats = self.content.get("scaler_stats") if "fingerprint" in self.content else None
        return Scaling(**{name: values.numpy() for name, values in stats.items()}) if stats else None

    def are_the_best_of(self, folder: Path) -> bool:
        """Whether they are the very file of best weights in the run `folder`."""
        return bool(self.run and self.path.resolve() == (folder / self.run.facts["checkpoint"]).resolve())

    def config_for(self, config: Config) -> Config:
        """`config`, with the model's settings as the run has them if it predates today's recipe for that model."""
        if self.run is None or "model_code" in self.run.facts:
            return config
        stored = self.run.config
        same_class = is_ours(stored.MODEL.ARCH) and resolve(stored.MODEL.ARCH) is resolve(config.MODEL.ARCH)
        if not same_class or as_json(config.MODEL.PARAM) == stored.MODEL.PARAM:
            return config
        log.warning("%s was trained with other settings of its model than the config has. Using those.", self.path)
        kept = ("MODEL.", "DATASET.", "TRAIN.DATA.")  # how the model is built and fed, and not how it learns
        return config | {key: value for key, value in stored.recipe().items() if key.startswith(kept)}

    def warn_of_changes(self, job: Job) -> None:
        """Say so if `job` has other data or other code than they were trained with."""
        panel = job.task.panel
        if self.content.get("fingerprint", panel.fingerprint) != panel.fingerprint:
            log.warning("%s was trained on other data than this %s. Using its own scaling.", self.path, panel.name)
        if self.run and self.run.facts.get("model_code", job.model_code) != job.model_code:
            log.warning("The model's code has changed since %s was trained. Scoring it all the same.", self.path)

    def put_in(self, model: nn.Module) -> None:
        load_weights(model, self.content["model_state_dict"], self.path)
