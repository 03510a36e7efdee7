"""What a run holds about one scored split."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sensorcast.data.splits import WORDS
from sensorcast.runs import Run, names


def mean(total: np.ndarray, count: np.ndarray) -> np.ndarray:
    """`total` over `count`, and NaN where nothing was scored."""
    return total / np.where(count > 0, count, np.nan)


def unit_of(run: Run) -> str:
    """What a score over all series of `run` is measured in."""
    return "data's units" if run.config.SCALER.PARAM.rescale else "scaled values"


def period_sizes(run: Run) -> dict[str, int]:
    """How many steps each of "train", "val" and "test" has in `run`. The last two may have none."""
    split = run.facts["split"]
    return dict(zip(WORDS, np.diff([split["start"], *split["edges"]]).tolist(), strict=True))


@dataclass(frozen=True)
class Scored:
    run: Run
    split: str

    @classmethod
    def splits(cls, run: Run) -> list["Scored"]:
        """The splits of `run` that were scored. Figures are of the first: test, if there is one."""
        done = run.get(names.SCORES, {})
        return [cls(run, split) for split in ("test", "val") if split in done]

    @property
    def words(self) -> str:
        return f"{WORDS[self.split]} data"

    @cached_property
    def record(self) -> dict[str, Any]:
        return self.run.read(names.SCORES)[self.split]

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return self.run.read(names.metrics(self.split))

    @cached_property
    def errors(self) -> dict[str, np.ndarray]:
        return self.run.read(names.errors(self.split))

    @cached_property
    def examples(self) -> dict[str, np.ndarray]:
        return self.run.read(names.examples(self.split))

    def by_lead(self, series: Sequence[int] | None = None, power: int = 1) -> np.ndarray:
        """MAE, or with `power` 2 RMSE: of some `series` in their own unit, or of all in the scores' units."""
        total = self.errors["absolute" if power == 1 else "squared"]
        count = self.errors["count"]
        if series is None:
            return mean((total / self.errors["unit"] ** power).sum(1), count.sum(1)) ** (1 / power)
        return mean(total[:, series].sum(1), count[:, series].sum(1)) ** (1 / power)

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
