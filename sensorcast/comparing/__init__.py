"""Several models on the same windows, over several seeds: `compare` and `study`."""

from sensorcast.comparing.comparison import Comparison, compare, study

__all__ = ["Comparison", "compare", "study"]
