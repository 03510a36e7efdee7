"""The training windows, for a model that fits itself."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from sensorcast.data.batches import Batch, Batches
    from sensorcast.data.task import Task

CELLS_AT_ONCE = 2**22


def training_batches(task: "Task", batches: "Batches", fields: Collection[str], most: int) -> Iterator["Batch"]:
    """Batches with their targets, from at most `most` windows that are spread over the training period.

    Args:
        task, batches: as `fit_statistics` is given them.
        fields: the names that the model asks for.
        most: the limit on the number of windows.
    """
    index = task.index("train")
    framing = task.framing
    # One window is drawn from each stretch, since a fixed stride could fall on one time of day.
    edges = np.linspace(0, len(index), min(len(index), most) + 1).astype(int)
    numbers = np.random.default_rng(0).integers(edges[:-1], edges[1:])
    cells = (framing.input_len + framing.output_len) * len(task.panel.series)
    size = max(1, CELLS_AT_ONCE // cells)
    for first in range(0, len(numbers), size):
        site, origin = index.locate(numbers[first : first + size])
        targets = batches.targets(task.windows.targets(site, origin, framing.output_len))
        yield batches.inputs(site, origin, fields) | targets
