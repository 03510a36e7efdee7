"""The run folder. This is the only code that knows the names of its files, and what its identity is."""

from sensorcast.runs import names
from sensorcast.runs.encoding import load_checkpoint, load_weights
from sensorcast.runs.names import slug
from sensorcast.runs.parts import FORMAT, is_run
from sensorcast.runs.run import PERCENTILE_GRID, Run

__all__ = ["FORMAT", "PERCENTILE_GRID", "Run", "is_run", "load_checkpoint", "load_weights", "names", "slug"]
