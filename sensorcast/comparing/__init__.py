"""Several models on the same windows, over several seeds: `compare` and `study`."""

from sensorcast.installed import require_basicts

require_basicts()

from sensorcast.comparing.comparison import Comparison, compare, study  # noqa: E402

__all__ = ["Comparison", "compare", "study"]
