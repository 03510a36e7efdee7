"""The named sensor tables, from raw file to prepared folder to `Panel`."""

from sensorcast.data.tabular.prepare import open_table, prepare_table

__all__ = ["open_table", "prepare_table"]
