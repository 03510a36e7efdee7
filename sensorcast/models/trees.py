"""Boosted trees as plain arrays, so that a run stores no pickle and forecasts without scikit-learn."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sensorcast.errors import UserError

LEAF = -1  # in place of a node's feature


def _add_trees(
    samples: np.ndarray,
    roots: np.ndarray,
    feature: np.ndarray,
    branches: np.ndarray,
    gaps_go_left: np.ndarray,
    value: np.ndarray,
    total: np.ndarray,
) -> None:
    for root in roots:
        for sample in range(len(samples)):
            node = root
            while feature[node] != LEAF:
                number = samples[sample, feature[node]]
                goes_left = gaps_go_left[node] if np.isnan(number) else number <= value[node]
                node = branches[node, 0 if goes_left else 1]
            total[sample] += value[node]


@cache
def _compiled() -> Any:
    from sensorcast.ops.compiling import cached_kernel  # Numba is slow to import

    return cached_kernel(nogil=True)(_add_trees)


class Trees(nn.Module):
    """A sum of regression trees. Their nodes lie in one list, in which a child always comes after its parent."""

    roots: Tensor  # (tree,)
    feature: Tensor  # (node,)
    branches: Tensor  # (node, 2): left and right
    gaps_go_left: Tensor  # (node,)
    value: Tensor  # (node,): a split's threshold, or a leaf's output
    baseline: Tensor  # ()

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("roots", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("feature", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("branches", torch.zeros(0, 2, dtype=torch.int64))
        self.register_buffer("gaps_go_left", torch.zeros(0, dtype=torch.bool))
        self.register_buffer("value", torch.zeros(0, dtype=torch.float64))
        self.register_buffer("baseline", torch.zeros((), dtype=torch.float64))

    def copy_from(self, regressor: Any) -> None:
        """Take the trees of a fitted `HistGradientBoostingRegressor` whose features are all numbers."""
        trees = [iteration[0].nodes for iteration in regressor._predictors]
        sizes = [len(tree) for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        nodes = np.concatenate(trees)
        is_leaf = nodes["is_leaf"].astype(bool)
        arrays = {
            "roots": roots,
            "feature": np.where(is_leaf, LEAF, nodes["feature_idx"]),
            "branches": np.stack([nodes["left"], nodes["right"]], axis=1) + np.repeat(roots, sizes)[:, None],
            "gaps_go_left": nodes["missing_go_to_left"].astype(bool),
            "value": np.where(is_leaf, nodes["value"], nodes["num_threshold"]),
            "baseline": np.squeeze(regressor._baseline_prediction),
        }
        for name, array in arrays.items():
            setattr(self, name, torch.tensor(array).to(getattr(self, name)))

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *more: Any, **named: Any) -> None:
        """The number of nodes is known only from what was saved."""
        for name, buffer in list(self.named_buffers()):
            if prefix + name in state_dict:
                setattr(self, name, buffer.new_empty(state_dict[prefix + name].shape))
        super()._load_from_state_dict(state_dict, prefix, *more, **named)
        if not self._is_sound():
            raise UserError("The checkpoint's trees are damaged. Fit the model again.")

    def _is_sound(self) -> bool:
        """The kernel checks no index, so every walk must end inside the arrays."""
        nodes = self.feature.numel()
        shapes = [tuple(array.shape) for array in (self.feature, self.gaps_go_left, self.value, self.branches)]
        if shapes != [(nodes,), (nodes,), (nodes,), (nodes, 2)] or self.roots.dim() != 1:
            return False
        splits = (self.feature != LEAF).nonzero()
        following = self.branches[splits[:, 0]]
        walks_end = ((following > splits) & (following < nodes)).all()
        return bool(walks_end and (self.feature >= LEAF).all() and ((self.roots >= 0) & (self.roots < nodes)).all())

    def forward(self, samples: Tensor) -> Tensor:
        """(sample,) from (sample, feature), in which NaN marks a gap."""
        if (self.feature >= samples.shape[1]).any():
            raise UserError("The checkpoint's trees were fitted on other inputs. Fit the model again.")
        total = np.full(len(samples), float(self.baseline))
        arrays = (samples, self.roots, self.feature, self.branches, self.gaps_go_left, self.value)
        _compiled()(*(array.cpu().contiguous().numpy() for array in arrays), total)
        return torch.from_numpy(total).to(samples)
