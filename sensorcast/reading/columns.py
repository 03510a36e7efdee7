"""Quick operations on one column."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pd.StringDtype("pyarrow")
TEXT_KINDS = "OUS"  # NumPy's letters for the types that may hold text
NUMBER_KINDS = "fiu"


def arrow_text(column: pd.Series) -> pa.ChunkedArray:
    """The cells as Arrow strings, null where they are absent."""
    if column.dtype == object:  # which may hold anything, even lists
        column = column.map(str, na_action="ignore")
    cells = pa.array(column.array if column.dtype == TEXT or column.dtype == "str" else column.astype(TEXT).array)
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])


def distinct_text(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's place among the column's distinct cells, and those cells stripped. An absent cell is ""."""
    if column.dtype.kind in TEXT_KINDS and not isinstance(column.dtype, pd.CategoricalDtype):
        encoded = pc.dictionary_encode(arrow_text(column), null_encoding="encode").combine_chunks()
        return encoded.indices.to_numpy(), [(cell or "").strip() for cell in encoded.dictionary.to_pylist()]
    codes, cells = pd.factorize(column, use_na_sentinel=False)
    return codes, [_as_text(cell) for cell in cells.tolist()]


def _as_text(cell: object) -> str:
    if pd.isna(cell):
        return ""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()


def spread_sample(column: pd.Series, size: int = 24) -> list[str]:
    """About `size` filled cells from all along the column, as text."""
    array = column.array
    cells = (
        array[at] for at in range(0, len(array), max(1, len(array) // size))
    )  # Arrow would join its chunks to slice
    return [str(cell) for cell in cells if pd.isna(cell) is not True]


def sorted_distinct(numbers: np.ndarray) -> np.ndarray:
    """As `np.unique`, but quick on the repeated times of a long table."""
    return numbers if (numbers[1:] > numbers[:-1]).all() else np.sort(pd.unique(numbers))


def commonest(numbers: np.ndarray) -> int:
    values, counts = np.unique(numbers, return_counts=True)
    return int(values[counts.argmax()])
