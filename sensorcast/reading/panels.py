"""The one way from a user's files or frame to a panel."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sensorcast.data.panel import Panel, make_panel
from sensorcast.data.schema import Variable
from sensorcast.datasets.stations.selection import EVERY_STATION, Selection
from sensorcast.reading.expected import Expected
from sensorcast.reading.names import name_key
from sensorcast.reading.options import NO_OPTIONS, ReadOptions
from sensorcast.reading.own import read_own
from sensorcast.reading.table import Known, read_table

__all__ = ["Expected", "ReadResult", "read_panel"]


@dataclass(frozen=True)
class ReadResult:
    panel: Panel
    notes: list[str]  # what was understood, in sentences for the user
    options: ReadOptions  # what was settled, for `Expected.options`
    files: list[Path]  # every file that was read


def read_panel(
    source: Any,
    options: ReadOptions = NO_OPTIONS,
    name: str = "data",
    *,
    selection: Selection = EVERY_STATION,
    expected: Expected | None = None,
) -> ReadResult:
    """Read `source` as a panel called `name`."""
    source = Path(source) if isinstance(source, str) else source
    files = [source] if isinstance(source, Path) else []
    if expected is None or expected.schema.sites:
        panel, table = read_own(source, options, selection, name)
        return ReadResult(panel, table.notes if table else [], table.options if table else options, files)
    schema = expected.schema
    table = read_table(source, options, Known(schema.clock, schema.series, expected.anchor, expected.options))
    by_key = {name_key(target.name): target for target in schema.targets}
    targets = tuple(by_key.get(name_key(one)) or Variable(one) for one in table.series)
    panel = make_panel(name, replace(schema, targets=targets), table.times, table.values[None])
    return ReadResult(panel, table.notes, table.options, files)
