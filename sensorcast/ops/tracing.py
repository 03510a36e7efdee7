"""Fast paths step aside while a model is being exported."""

import torch


def is_exporting() -> bool:
    exporting = getattr(torch.compiler, "is_exporting", torch.compiler.is_compiling)  # older torch lacks the first
    return torch.jit.is_tracing() or exporting()
