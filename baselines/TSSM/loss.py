"""TSSM+'s loss."""

from torch import Tensor


def balanced_mae(prediction: Tensor, targets: Tensor, targets_mask: Tensor) -> Tensor:
    """The geometric mean of the variables' MAEs. A gain of 1% counts the same in pressure as in the noisier wind."""
    counts = targets_mask.sum((0, 1))
    errors = ((prediction - targets).abs() * targets_mask).sum((0, 1)) / counts.clamp(min=1)
    return (((errors + 1e-3).log() * (counts > 0)).sum() / counts.count_nonzero().clamp(min=1)).exp()
