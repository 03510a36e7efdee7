"""Tables for the tests of the reader."""

import numpy as np
import pandas as pd

from sensorcast.reading.options import ReadOptions
from sensorcast.reading.table import Known, read_table


def clean(rows=60, freq="h", start="2024-01-12 13:00", tz=None, names=("north", "south", "Zürich")):
    values = np.random.default_rng(0).uniform(-20, 1500, (rows, len(names))).round(2)
    index = pd.date_range(start, periods=rows, freq=freq, tz=tz, name="time")
    return pd.DataFrame(values, index, list(names))


def long(frame):
    return frame.reset_index().melt("time", var_name="meter", value_name="kw")


def read(source, known=None, **options):
    return read_table(source, ReadOptions(**options), known)


def save(folder, content, name="table.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def known_from(table):
    return Known(table.clock, table.series, table.times[-1], table.options)


def assert_holds(table, frame):
    assert table.series == list(frame.columns)
    np.testing.assert_array_equal(table.times, frame.index.to_numpy("datetime64[s]"))
    np.testing.assert_array_equal(table.values, frame.to_numpy(np.float32))
    assert (table.values.dtype, table.times.dtype) == (np.float32, "datetime64[s]")


def noted(table, words):
    return any(words in note for note in table.notes)
