"""The run folder. This is the only code that knows the names of its files, and what its identity is."""

from pathlib import Path
from typing import Any

import numpy as np

from sensorcast.files import atomic
from sensorcast.runs import names
from sensorcast.runs.encoding import decode, load_checkpoint, load_weights
from sensorcast.runs.names import CALIBRATION, DESCRIPTION, FITTED, PERCENTILES, SCORES, TRAINING, slug
from sensorcast.runs.parts import FORMAT, is_run
from sensorcast.runs.run import PERCENTILE_GRID, Run

__all__ = ["FORMAT", "PERCENTILE_GRID", "Run", "is_run", "load_checkpoint", "load_weights", "names", "slug"]
__all__ += ["CALIBRATION", "DESCRIPTION", "FITTED", "PERCENTILES", "SCORES", "TRAINING"]


def save_arrays(path: Path, **arrays: Any) -> None:
    with atomic(path) as scratch:
        np.savez(scratch, **arrays)


def load_array(path: Path) -> Any:
    return decode(path, path.read_bytes() if path.exists() else b"")
