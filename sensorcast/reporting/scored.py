"""What a run's folder holds about one scored split."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sensorcast.data.splits import WORDS
from sensorcast.files import read_json
from sensorcast.runs import SCORES, TRAINING, Run, load_array


def mean(total: np.ndarray, count: np.ndarray) -> np.ndarray:
    """NaN where nothing was scored."""
    return total / np.where(count > 0, count, np.nan)


def training_of(run: Run) -> dict[str, Any] | None:
    return read_json(run.folder / TRAINING) if (run.folder / TRAINING).exists() else None


def zone_of(run: Run) -> str | None:
    return run.clock.zone or ("UTC" if run.station_ids else None)


def unit_of(run: Run) -> str:
    """What a score over all series is measured in."""
    return "data's units" if run.config["SCALER.PARAM.rescale"] else "scaled values"


@dataclass(frozen=True)
class Scored:
    run: Run
    split: str

    @classmethod
    def splits(cls, run: Run) -> list["Scored"]:
        """The splits that were scored. Figures are of the first: test, if there is one."""
        done = read_json(run.folder / SCORES) if (run.folder / SCORES).exists() else {}
        return [cls(run, split) for split in ("test", "val") if split in done]

    @property
    def words(self) -> str:
        return f"{WORDS[self.split]} data"

    @cached_property
    def record(self) -> dict[str, Any]:
        return read_json(self.run.folder / SCORES)[self.split]

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return read_json(self.run.folder / f"{self.split}_metrics.json")

    @cached_property
    def errors(self) -> dict[str, np.ndarray]:
        return load_array(self.run.folder / f"{self.split}_errors.npz")

    @cached_property
    def examples(self) -> dict[str, np.ndarray]:
        return load_array(self.run.folder / f"{self.split}_examples.npz")

    def by_lead(self, series: int | None = None, power: int = 1) -> np.ndarray:
        """MAE, or with power 2 RMSE: of one series in its own units, or of all in the scores' units."""
        total, count = self.errors["absolute" if power == 1 else "squared"], self.errors["count"]
        if series is None:
            return mean((total / self.errors["unit"] ** power).sum(1), count.sum(1)) ** (1 / power)
        return mean(total[:, series], count[:, series]) ** (1 / power)

    @cached_property
    def by_series(self) -> np.ndarray:
        """MAE in the scores' units."""
        return mean(self.errors["absolute"].sum(0) / self.errors["unit"], self.errors["count"].sum(0))

    @cached_property
    def by_station(self) -> np.ndarray:
        """MAE over all variables, each divided by its standard deviation."""
        total, count = self.errors["by_site"].swapaxes(0, 1)
        return mean((total / self.run.scaling.std).sum(1), count.sum(1))

    @cached_property
    def by_station_and_variable(self) -> np.ndarray:
        """MAE in physical units."""
        return mean(*self.errors["by_site"].swapaxes(0, 1))
