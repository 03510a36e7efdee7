"""Reading the data argument of `fit`, `predict` and `update`, however large it is."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from sensorcast.reading.options import NO_OPTIONS, ReadOptions
from sensorcast.reading.panels import ReadResult, read_panel
from sensorcast.reading.stations import EVERY_STATION


def as_path(data: Any) -> Path | None:
    """The one path that `data` is, alone or in a list; or None if it is a frame, or several."""
    if isinstance(data, list | tuple) and len(data) == 1:
        data = data[0]
    return Path(data).expanduser() if isinstance(data, str | Path) else None


def read_any(data: Any, options: ReadOptions, name: str = "data", **arguments: Any) -> ReadResult:
    """`read_panel`, with its `arguments`. Stations that are too many for memory are streamed into a store first."""
    path = as_path(data)
    expected = arguments.get("expected")
    if path and options == NO_OPTIONS and (expected is None or expected.schema.sites):
        from sensorcast.datasets.stations.sets import open_large_source  # slow to import

        panel = open_large_source(path, arguments.get("selection", EVERY_STATION))
        if panel is not None:
            return ReadResult(replace(panel, name=name), [], options, [path])
    return read_panel(path or data, options, name, **arguments)
