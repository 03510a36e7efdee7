"""Tables for the tests of the reader."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sensorcast.reading.options import ReadOptions
from sensorcast.reading.panels import Expected, ReadResult, read_panel


def clean(rows=60, freq="h", start="2024-01-12 13:00", tz=None, names=("north", "south", "Zürich")):
    values = np.random.default_rng(0).uniform(-20, 1500, (rows, len(names))).round(2)
    index = pd.date_range(start, periods=rows, freq=freq, tz=tz, name="time")
    return pd.DataFrame(values, index, list(names))


def long(frame):
    return frame.reset_index().melt("time", var_name="meter", value_name="kw")


@dataclass(frozen=True)
class Read(ReadResult):
    """A result that also answers for its panel."""

    def __getattr__(self, name):
        return getattr(self.panel, name)

    @property
    def values(self):
        """(step, series) of the first site, in the data's units."""
        return (self.panel.values[0] + self.panel.schema.levels).astype(np.float32)


def read(source, expected=None, **options):
    return Read(**vars(read_panel(source, ReadOptions(**options), expected=expected)))


def save(folder, content, name="table.csv"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def known_from(table, **more):
    return replace(Expected(table.schema, table.times[-1], table.options, table.panel), **more)


def assert_holds(table, frame):
    assert table.series == list(frame.columns)
    np.testing.assert_array_equal(table.times, frame.index.to_numpy("datetime64[s]"))
    stored = (frame.to_numpy(float) - table.schema.levels).astype(np.float32)
    np.testing.assert_array_equal(table.panel.values[0], stored)
    assert (table.panel.values.dtype, table.times.dtype) == (np.float32, "datetime64[s]")


def noted(table, words):
    return any(words in note for note in table.notes)
