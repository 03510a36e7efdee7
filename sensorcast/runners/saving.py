"""Streaming a split's forecasts to `.npy` files, in the units that they were scored in."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from sensorcast.data.splits import WindowIndex
from sensorcast.files import PARTIAL, cannot_write, make_folder
from sensorcast.metrics.tally import Outcome, Tally
from sensorcast.runners.scoring import Scorer


class SavedForecasts(Tally):
    """Each rank writes its own rows, by position: mapped pages would count as memory held."""

    def __init__(self, folder: Path, scorer: Scorer, index: WindowIndex, sample: Outcome) -> None:
        super().__init__(scorer.job.device)
        self.folder = folder
        self.scorer = scorer
        self.ranks = scorer.job.ranks
        self.index = index
        self.draft = make_folder(folder.with_name(f"{PARTIAL}{folder.name}"))
        arrays = self._arrays(sample)
        with self._writing():
            for name, array in arrays.items() if self.ranks.first else ():
                np.lib.format.open_memmap(self.draft / f"{name}.npy", "w+", array.dtype, (len(index), *array.shape[1:]))
        self.ranks.wait()
        self.offsets = {name: np.load(self.draft / f"{name}.npy", mmap_mode="r").offset for name in arrays}

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.discard()
            raise cannot_write(self.folder, error) from error

    def _arrays(self, outcome: Outcome) -> dict[str, np.ndarray]:
        arrays = {name: x.cpu().numpy() for name, x in self.scorer.in_scoring_units(outcome).items()}
        site, origin = self.index.locate(outcome.number + np.arange(len(outcome.site)))
        return arrays | {"site": site, "origin_time": self.scorer.job.task.panel.times[origin]}

    def add(self, outcome: Outcome) -> None:
        with self._writing():
            for name, array in self._arrays(outcome).items():
                with (self.draft / f"{name}.npy").open("r+b") as file:
                    file.seek(self.offsets[name] + outcome.number * array[:1].nbytes)
                    file.write(array.tobytes())

    def finish(self) -> None:
        if self.ranks.first:
            with self._writing():
                for path in list(self.draft.iterdir()):  # one by one, since the folder may also hold a user's files
                    path.replace(make_folder(self.folder) / path.name)

    def discard(self) -> None:
        if self.ranks.first:
            shutil.rmtree(self.draft, ignore_errors=True)
