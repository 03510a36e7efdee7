"""Which windows train, validate and test. A window is known by its site and its *origin*, the first step forecast."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from sensorcast.data.panel import Panel
from sensorcast.errors import UserError

WORDS = {"train": "training", "val": "validation", "test": "test"}


@dataclass(frozen=True)
class Split:
    start: int  # nothing before this step is seen
    fitted: int  # statistics are fitted on steps [start, fitted)
    edges: tuple[int, int, int]  # the first step that validation forecasts, the first that test does, and the end
    overlap: bool | str
    input_len: int

    def steps(self, part: str) -> range:
        """The steps that `part` forecasts. Validation and test may each have none."""
        index = list(WORDS).index(part)
        return range(*(self.start, *self.edges)[index : index + 2])

    @property
    def held_out(self) -> list[str]:
        """Those of "val" and "test" that the split has."""
        return [part for part in ("val", "test") if self.steps(part)]

    def origins(self, part: str, output_len: int) -> range:
        first, stop = self.steps(part).start, self.steps(part).stop
        if part == "train" or self.overlap is False:
            first += self.input_len
        if part == "test" or self.overlap in (False, "inputs"):
            stop -= output_len - 1
        origins = range(max(first, self.input_len), min(stop, self.edges[-1] - output_len + 1))
        if not origins:
            raise UserError(
                f"The {WORDS[part]} period has no window of {self.input_len} steps in and {output_len} out: the data "
                f"has {self.edges[-1]} steps. Shorten the lengths, change the split or give more data."
            )
        return origins


def step_at(panel: Panel, date: Any, key: str) -> int:
    """The first step at or after a date on the data's own clock. A bare year means its New Year."""
    try:
        when = pd.Timestamp(str(date)).tz_localize(None).to_datetime64()
        if np.isnat(when):
            raise ValueError
    except ValueError as error:
        raise UserError(f"DATASET.PARAM.{key} takes dates such as '2022-01-01', not {date!r}.") from error
    return int(np.searchsorted(np.maximum.accumulate(panel.clock.wall(panel.times)), when))


def make_split(
    panel: Panel,
    lengths: tuple[int, int],
    ratios: Sequence[float],
    dates: Sequence[Any] | None,
    overlap: bool | str,
    start: Any = None,
) -> Split:
    """The split of a config's `train_val_test_ratio` or `split_dates`. A date of None leaves that period out."""
    first = 0 if start is None else step_at(panel, start, "history_start")
    steps = panel.steps
    if dates is not None:
        if len(dates) not in (2, 3):
            raise UserError("DATASET.PARAM.split_dates takes the starts of validation and test, and perhaps an end.")
        end = step_at(panel, dates[2], "split_dates") if len(dates) == 3 else steps
        test = end if dates[1] is None else step_at(panel, dates[1], "split_dates")
        val = test if dates[0] is None else step_at(panel, dates[0], "split_dates")
        given = [edge for edge, date in zip((val, test), dates, strict=False) if date is not None]
        if not all(earlier < later for earlier, later in pairwise([first, *given, end])):
            span = " to ".join(map(str, panel.clock.wall(panel.times[[min(first, steps - 1), -1]])))
            raise UserError(f"DATASET.PARAM.split_dates must rise, and lie within the data ({span}), not {dates}.")
        return Split(first, val, (val, test, end), overlap, lengths[0])
    if overlap == "windows":
        windows = steps - sum(lengths) + 1
        val = lengths[0] - 1 + round(windows * ratios[0])
        test = val + round(windows * ratios[1])
    else:
        val = int(steps * ratios[0])
        test = val + int(steps * ratios[1])
    late = int(overlap is not False)  # the release's first validation window forecasts from one step past the edge
    return Split(first, val, (val + late, test + late, steps), overlap, lengths[0])


class WindowIndex:
    """Numbers the windows of a split, site by site, without listing them."""

    def __init__(self, origins: range, bounds: np.ndarray) -> None:
        """`bounds` is (site, 2): each site's own first origin, and the one after its last."""
        self.origins = origins
        first, stop = np.clip(-((origins.start - bounds.T) // origins.step), 0, len(origins))
        self._first, self._edges = first, np.concatenate([[0], np.cumsum(np.maximum(stop - first, 0))])

    def __len__(self) -> int:
        return int(self._edges[-1])

    def at_age(self, numbers: np.ndarray, ages: np.ndarray) -> np.ndarray:
        """Other windows of the same sites. An age of 0 gives a site's newest, and one near 1 its oldest."""
        site = np.searchsorted(self._edges, numbers, side="right") - 1
        count = self._edges[site + 1] - self._edges[site]
        return self._edges[site + 1] - 1 - (ages * count).astype(np.int64)

    def locate(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The site and origin of each window."""
        site = np.searchsorted(self._edges, numbers, side="right") - 1
        return site, self.origins.start + (self._first[site] + numbers - self._edges[site]) * self.origins.step
