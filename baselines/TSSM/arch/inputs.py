"""Known, past and static inputs as features, and the sizes that both models learn from the training data."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

if TYPE_CHECKING:
    from sensorcast.data.batches import Batches
    from sensorcast.data.task import Task

CATEGORY_WIDTH = 4
SAMPLED_WINDOWS = 2000  # of the training period, to measure the usual change
MOST_GAIN = 20.0


class InputFeatures(nn.Module):
    """A number becomes its value and whether it is a gap. A category becomes a learnt vector, and a gap zeros."""

    def __init__(self, categories: Sequence[int]) -> None:
        """`categories` has each input's number of categories, or 0 if it is a number."""
        super().__init__()
        self.numbers = [place for place, count in enumerate(categories) if not count]
        self.coded = [place for place, count in enumerate(categories) if count]
        self.tables = nn.ModuleList(nn.Embedding(categories[place], CATEGORY_WIDTH) for place in self.coded)
        self.width = 2 * len(self.numbers) + CATEGORY_WIDTH * len(self.coded)

    def forward(self, values: Tensor, mask: Tensor) -> Tensor:
        """(..., input) to (..., width). The numbers' values come first."""
        values = torch.where(mask, values, 0.0)
        features = [values[..., self.numbers], (~mask[..., self.numbers]).to(values.dtype)] if self.numbers else []
        for place, table in zip(self.coded, self.tables, strict=True):
            features.append(table(values[..., place].long()) * mask[..., place, None])
        return torch.cat(features, dim=-1)


def unused_inputs(known: Sequence[int], past: Sequence[int], static: Sequence[int]) -> list[str]:
    """The fields of the roles that the data has no input for."""
    roles = {"known": known, "known_history": known, "past": past, "static": static}
    return [field for role, inputs in roles.items() if not inputs for field in (role, f"{role}_mask")]


def usual_changes(task: "Task", batches: "Batches") -> Tensor:
    """(series,): the root mean square of the change from one step to the next, in scaled units. 1 if none is seen."""
    index = task.index("train")
    count = min(len(index), max(1, SAMPLED_WINDOWS * 5 // len(task.panel.series)))
    batch = batches.inputs(*index.locate(np.linspace(0, len(index) - 1, count).astype(int)), ("inputs_mask",))
    both = batch["inputs_mask"][:, 1:] & batch["inputs_mask"][:, :-1]
    squares = (batch["inputs"].diff(dim=1).square() * both).sum((0, 1))
    return torch.where(squares > 0, (squares / both.sum((0, 1))).sqrt().clamp(min=1 / MOST_GAIN), 1.0)
