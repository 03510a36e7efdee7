"""pandas' HDF files, read with h5py. `pandas.read_hdf` would run whatever code the file's pickles name."""

import datetime
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np
import pandas as pd

from sensorcast.errors import UserError, unknown
from sensorcast.reading.limits import cells_in, check_size
from sensorcast.reading.pickles import Inert, parse_inert

AS_CSV = "Save it again with plain columns, or as CSV."


def read_frame(source: str | Path | IO[bytes], key: str | None = None, label: str | None = None) -> pd.DataFrame:
    """A frame or series that `to_hdf` wrote to `source`, in the fixed or the table format.

    One of several needs its `key`. Messages call the file `label`, if `source` is no path.
    """
    path = label or str(source)
    try:
        with h5py.File(source, "r", locking=False) as file:
            group = _choose(file, key, path)
            return _read_table(group) if "table" in group else _read_fixed(group)
    except UserError:
        raise
    except OSError as error:
        if "plugin" in str(error) or "filter" in str(error):
            raise UserError(f"{path} is packed in a way h5py cannot read. Save it with complib='zlib'.") from error
        raise UserError(f"Cannot read {path} as HDF5: {error}. Replace it with a whole copy.") from error
    except (ValueError, KeyError, TypeError, IndexError, AttributeError, RuntimeError) as error:
        raise UserError(f"Cannot read the table in {path}: {error}. {AS_CSV}") from error


def stored_size(stream: IO[bytes]) -> tuple[int, int]:
    """The bytes and the cells that the largest table of a file unpacks to, from its description alone."""
    sizes = [(0, 0)]
    with h5py.File(stream, "r") as file:
        for key in _table_keys(file):
            nodes: list[h5py.HLObject] = []
            file[key].visititems(lambda _, node, found=nodes: found.append(node))
            arrays = [node for node in nodes if isinstance(node, h5py.Dataset) and node.size]
            cells = sum(node.size * cells_in(node.dtype) for node in arrays)
            sizes.append((sum(node.nbytes for node in arrays), cells))
    return max(size for size, _ in sizes), max(cells for _, cells in sizes)


def _table_keys(file: h5py.File) -> list[str]:
    keys: list[str] = []

    def collect(name: str, node: h5py.HLObject) -> None:
        # Groups inside a frame hold its categories.
        if "pandas_type" in node.attrs and not any(name.startswith(f"{outer}/") for outer in keys):
            keys.append(name)

    file.visititems(collect)
    return keys


def _choose(file: h5py.File, key: str | None, path: str | Path) -> h5py.Group:
    keys = _table_keys(file)
    if not keys:
        raise UserError(f"{path} holds no table that pandas wrote. Save one with DataFrame.to_hdf, or as CSV.")
    if key is None and len(keys) > 1:
        raise UserError(f"{path} holds several tables: {', '.join(keys)}. Choose one, or save it alone.")
    if key is not None and key.strip("/") not in keys:
        raise unknown(f"key of {path}:", key, keys)
    return file[key or keys[0]]


def _attribute(node: h5py.HLObject, name: str) -> Any:
    """PyTables keeps text and numbers as they are, and pickles the rest."""
    value = node.attrs.get(name)
    if isinstance(value, h5py.Empty):
        return ""
    if not isinstance(value, bytes):
        return value
    if value.endswith(b"."):
        try:
            return parse_inert(value)
        except ValueError:
            pass  # text that ends with a full stop
    return value.decode(errors="replace")


def _array(node: h5py.Dataset) -> np.ndarray:
    """The bytes as stored: h5py has no conversion for the bit fields in which PyTables keeps booleans."""
    array, stored = np.empty(node.shape, node.dtype), node.id.get_type()
    if array.dtype.hasobject or array.itemsize != stored.get_size():
        raise ValueError(f"{node.name} has an unusual type")
    node.id.read(h5py.h5s.ALL, h5py.h5s.ALL, array, stored)
    return array


def _zone(stored: Any) -> datetime.tzinfo | str | None:
    """A zone's name, or the first name or offset among the arguments that would rebuild it."""
    if not isinstance(stored, Inert):
        return stored
    first = stored.arguments[0] if stored.arguments else "UTC"
    if isinstance(first, Inert):  # a timedelta
        return datetime.timezone(datetime.timedelta(*first.arguments))
    return first if isinstance(first, str) else datetime.timezone(datetime.timedelta(minutes=first))


def _decode(values: np.ndarray, kind: str | None, zone: Any, encoding: str | None) -> Any:
    """One column or index in its own type. Times are stored as integers, in UTC if they have a zone."""
    kind = kind or ""
    if kind.startswith("datetime64"):
        unit = kind.partition("[")[2].partition(",")[0].rstrip("]") or "ns"
        times = pd.DatetimeIndex(values.astype(f"datetime64[{unit}]"))
        return times.tz_localize("UTC").tz_convert(_zone(zone)) if zone else times
    if kind == "date":
        return pd.DatetimeIndex([datetime.date.fromordinal(day) for day in values.tolist()])
    if values.dtype.kind == "S":
        return np.char.decode(values, encoding or "UTF-8").astype(object)
    return values.astype(bool) if kind == "bool" else values


def _frame(blocks: list[pd.DataFrame], index: pd.Index, columns: Any) -> pd.DataFrame:
    frame = blocks[0] if len(blocks) == 1 else pd.concat(blocks, axis=1)[columns]
    frame.index = index
    return frame


def _block(values: np.ndarray, names: Any, kind: str | None, zone: Any, encoding: str | None) -> pd.DataFrame:
    values = values.reshape(-1, len(names))
    if values.dtype.kind in "fiu" and not (kind or "").startswith(("date", "bool")):
        return pd.DataFrame(values, columns=names, copy=False)  # the bulk of a large file
    block = pd.DataFrame({place: _decode(column, kind, zone, encoding) for place, column in enumerate(values.T)})
    return block.set_axis(names, axis=1)


def _read_fixed(group: h5py.Group) -> pd.DataFrame:
    encoding = _attribute(group, "encoding")
    if _attribute(group, "pandas_type") == "series":
        index, columns = _fixed_index(group, "index"), pd.Index([_attribute(group, "name") or 0])
        parts = [(group["values"], columns)]
    else:
        index, columns = _fixed_index(group, "axis1"), _fixed_index(group, "axis0")
        blocks = range(_attribute(group, "nblocks"))
        parts = [(group[f"block{block}_values"], _fixed_index(group, f"block{block}_items")) for block in blocks]
    frames = []
    for node, names in parts:
        kind = "bool" if node.id.get_type().get_class() == h5py.h5t.BITFIELD else _attribute(node, "value_type")
        frames.append(_block(_fixed_values(node), names, kind, _attribute(node, "tz"), encoding))
    return _frame(frames, index, columns)


def _fixed_values(node: h5py.Dataset) -> np.ndarray:
    if "shape" in node.attrs:
        raise ValueError("it is empty")
    if _attribute(node, "PSEUDOATOM") != "object":
        return _array(node)
    _, shape, _, _, cells = parse_inert(node[0].tobytes()).state  # an array's state lists its cells row by row
    cells = [None if getattr(cell, "__name__", "") == "NA" else cell for cell in cells]
    if not all(isinstance(cell, str | int | float | None) for cell in cells):
        raise ValueError("it has a column of Python objects other than text and numbers")
    check_size(sum(len(cell) for cell in cells if isinstance(cell, str)))  # a pickle stores repeated text once
    return np.array(cells, object).reshape(shape)


def _fixed_index(group: h5py.Group, key: str) -> pd.Index:
    if _attribute(group, f"{key}_variety") == "multi":
        numbers = range(_attribute(group, f"{key}_nlevels"))
        levels = [_fixed_index(group, f"{key}_level{number}") for number in numbers]
        codes = [group[f"{key}_label{number}"][()] for number in numbers]
        return pd.MultiIndex(levels, codes, names=[level.name for level in levels])
    node = group[key]
    if _attribute(node, "index_class") == "period":
        raise ValueError("its index holds periods, not times")
    kind, zone, encoding = _attribute(node, "kind"), _attribute(node, "tz"), _attribute(group, "encoding")
    return pd.Index(_decode(_fixed_values(node), kind, zone, encoding), name=_attribute(node, "name"))


def _read_table(group: h5py.Group) -> pd.DataFrame:
    table, info, encoding = group["table"], _attribute(group, "info") or {}, _attribute(group, "encoding")
    rows, frames = _array(table), []
    for field in _attribute(group, "values_cols"):
        names, kind = _attribute(table, f"{field}_kind"), _attribute(table, f"{field}_dtype")
        block = _block(rows[field], names, kind, info.get(field, {}).get("tz"), encoding)
        if _attribute(table, f"{field}_meta") == "category":
            categories = _read_table(group[f"meta/{field}/meta"]).iloc[:, 0]
            block[names[0]] = pd.Categorical.from_codes(block[names[0]], categories.rename(None))
        elif table.dtype[field].base.kind == "S":
            gap = _attribute(table, f"{field}_nan_rep") or _attribute(group, "nan_rep") or "nan"
            block = block.mask(block == gap)
        frames.append(block)
    about = info.get("index", {})
    labels = _decode(rows["index"], _attribute(table, "index_kind"), about.get("tz"), encoding)
    frame = _frame(frames, pd.Index(labels, name=about.get("index_name")), _attribute(group, "non_index_axes")[0][1])
    levels = _attribute(group, "levels")
    return frame.set_index(levels) if isinstance(levels, list) else frame
