"""Fast paths step aside while a model is being exported."""

import torch


def is_exporting() -> bool:
    return torch.jit.is_tracing() or torch.compiler.is_exporting()
