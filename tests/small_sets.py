"""Small stand-ins for the catalogue's sets, in a data folder of their own that reaches no real address."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd

from sensorcast.datasets.catalogue import CATALOGUE, raw_dir

EDGES = "from,to,cost\n0,1,5.5\n2,1,7.0\n"


def isolate(monkeypatch, folder, mirror):
    monkeypatch.setenv("SENSORCAST_DATA", str(folder))
    monkeypatch.setenv("SENSORCAST_MIRROR", mirror)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("sensorcast.datasets.download.PAUSES", (0, 0, 0))
    for name, entry in CATALOGUE.items():
        monkeypatch.setitem(CATALOGUE, name, replace(entry, urls=()))


def shrink(monkeypatch, name, steps=600, series=3, **more):
    monkeypatch.setitem(CATALOGUE, name, replace(CATALOGUE[name], steps=steps, series=series, **more))


def readings(steps=600, series=3, seed=0):
    """Whole numbers with some zeros, at a different level for each series."""
    return (np.random.default_rng(seed).integers(0, 20, (steps, series)) * (1 + np.arange(series))).astype(np.float64)


def dated(values, start, freq):
    columns = [str(700 + column) for column in range(values.shape[1])]
    return pd.DataFrame(values, pd.date_range(start, periods=len(values), freq=freq, name="date"), columns)


def npz(values):
    buffer = io.BytesIO()
    np.savez(buffer, data=values)
    return buffer.getvalue()


def put(name, file, content):
    path = raw_dir(name) / file
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def snapshot(folder):
    """Changes when any file is written, even with the same bytes."""
    return {path.name: (path.stat().st_ino, path.read_bytes()) for path in folder.iterdir() if path.name != ".lock"}
