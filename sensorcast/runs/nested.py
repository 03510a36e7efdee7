"""A run inside a run: the second model of a blend, held as one part."""

import hashlib
import json

import numpy as np

from sensorcast.runs import Run, names
from sensorcast.runs.store import MemoryStore

# It forecasts from the outer run's history, and is never trained further.
FOR_FORECASTS = (
    names.DESCRIPTION,
    names.CALIBRATION,
    names.REFITTED,
    names.REFITTED_CALIBRATION,
    names.PROFILE,
    names.GRAPH,
)


def as_part(run: Run) -> dict[str, np.ndarray]:
    kept = [name for name in (*FOR_FORECASTS, run.facts["checkpoint"]) if run.has(name)]
    return {name: np.frombuffer(run.read_bytes(name), np.uint8) for name in kept}


def partner_of(run: Run) -> Run | None:
    if not run.has(names.PARTNER):
        return None
    held: dict[str, bytes | None] = {name: array.tobytes() for name, array in run.read(names.PARTNER).items()}
    checksums = {name: hashlib.sha256(data or b"").hexdigest() for name, data in held.items()}
    inner = Run(run.folder / names.PARTNER, MemoryStore(dict(checksums), held))
    inner.facts = json.loads(inner.read_bytes(names.DESCRIPTION))
    return inner
