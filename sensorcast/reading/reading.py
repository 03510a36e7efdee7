"""The former place of `Known`."""

from sensorcast.reading.table import Known

__all__ = ["Known"]
