"""Pickles of plain containers and arrays, read without running any code that they name."""

import io
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from sensorcast.errors import UserError


class _Dtype:
    """Stands in for a pickled dtype. NumPy's own trusts its state, which can make raw bytes pass for objects."""

    def __init__(self, code: str, *_: Any) -> None:
        self.real = np.dtype(code)
        if self.real.kind not in "biufSUM":
            raise pickle.UnpicklingError(f"it holds an array of type {self.real}")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if self.real.kind == "M":
            metadata = state[8]  # NumPy's state has nine fields, and the last describes a time's unit
            unit, count = metadata[1][:2]
            self.real = np.dtype(f"M8[{count}{unit.decode()}]")
        _, byte_order, *_ = state
        self.real = self.real.newbyteorder(byte_order)


class _Array(np.ndarray):
    def __setstate__(self, state: tuple[Any, ...]) -> None:
        version, shape, dtype, fortran, data = state
        super().__setstate__((version, shape, dtype.real, fortran, data))


_NUMPY = {
    "ndarray": None,  # only ever an argument of _reconstruct
    "matrix": None,
    "dtype": _Dtype,
    "_reconstruct": lambda *_: _Array(0),
    "_frombuffer": lambda data, dtype, shape, order: np.frombuffer(data, dtype.real).reshape(shape, order=order),
    "scalar": lambda dtype, data: np.frombuffer(_bytes(data), dtype.real)[0],
}


def _bytes(data: str | bytes, _: str = "latin1") -> bytes:
    """Protocols before 3 carry bytes as Latin-1 text."""
    return data.encode("latin1") if isinstance(data, str) else data


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _NUMPY:
            return _NUMPY[name]
        if (module, name) == ("_codecs", "encode"):
            return _bytes
        raise pickle.UnpicklingError(f"it refers to {module}.{name}, and only arrays and plain values are read")


def read_pickle(path: Path) -> Any:
    """The content of `path`. Pass its arrays through `np.asarray`: some come as a subclass."""
    try:
        with path.open("rb") as file:
            return _Unpickler(file, encoding="latin1").load()
    except Exception as error:  # a damaged pickle can raise nearly anything
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"Cannot read {path}: {cause}. Replace it with a whole pickle of NumPy arrays.") from error


def write_pickle(path: Path, content: Any) -> None:
    """Write `content` to `path`, which the caller puts in place once it is whole."""
    with path.open("wb") as file:
        pickle.dump(content, file, protocol=5)  # 5 writes and reads arrays without a second copy


class Inert:
    """Stands in for any class or function that a pickle names. It records how it was called, and does nothing."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __call__(self, *arguments: Any) -> "Inert":
        return Inert(*arguments)

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[Inert]:
        return type(name, (Inert,), {})


def parse_inert(data: bytes) -> Any:
    """The plain values in the pickle `data`, with an `Inert` in place of every other object."""
    try:
        return _InertUnpickler(io.BytesIO(data), encoding="latin1").load()
    except Exception as error:
        raise ValueError(f"a damaged pickle: {error}") from error
