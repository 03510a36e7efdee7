"""The config: the keys, loading by path, and their form in a run folder."""

from sensorcast.config.loading import load_config, with_changes
from sensorcast.config.schema import Config, nested

__all__ = ["Config", "load_config", "nested", "with_changes"]
