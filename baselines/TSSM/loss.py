"""TSSM+'s loss."""

from torch import Tensor

LEAST_ERROR = 1e-3  # keeps the logarithm finite


def balanced_mae(prediction: Tensor, targets: Tensor, targets_mask: Tensor) -> Tensor:
    """The geometric mean of the variables' MAEs. A gain of 1% counts the same in pressure as in the noisier wind."""
    counts = targets_mask.sum((0, 1))
    errors = ((prediction - targets).abs() * targets_mask).sum((0, 1)) / counts.clamp(min=1)
    logarithms = (errors + LEAST_ERROR).log() * (counts > 0)
    return (logarithms.sum() / counts.count_nonzero().clamp(min=1)).exp()
